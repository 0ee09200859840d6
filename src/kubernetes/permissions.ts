import { hasStatus } from "../base/errors.ts";
import { FUNCTION_GROUP, type Permission } from "../model/set-up.ts";
import type { Client } from "./client.ts";

const REVIEWS = "/apis/authorization.k8s.io/v1";

/**
 * Whether the function has a permission. It asks about itself; an operator, whose own rights say nothing about the
 * function's, asks about its group, and gets `undefined` if not allowed to. Reviews are not stored.
 */
export async function functionMay(
  client: Client,
  askedBy: "function" | "operator",
  permission: Permission,
): Promise<boolean | undefined> {
  const [resource, subresource] = permission.resource.split("/");
  const resourceAttributes = { ...permission, resource, subresource };
  const kind = askedBy === "function" ? "SelfSubjectAccessReview" : "SubjectAccessReview";
  const subject = askedBy === "operator" && { groups: [FUNCTION_GROUP] };
  try {
    const review = await client.object<{ status?: { allowed?: boolean } }>({
      method: "POST",
      path: `${REVIEWS}/${kind.toLowerCase()}s`,
      body: { apiVersion: "authorization.k8s.io/v1", kind, spec: { ...subject, resourceAttributes } },
    });
    return review?.status?.allowed === true;
  } catch (error) {
    if (askedBy === "operator" && hasStatus(error, 403, 404)) return undefined;
    throw error;
  }
}
