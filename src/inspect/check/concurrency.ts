import { isDenied } from "../../base/errors.ts";
import type { Finding } from "../answers.ts";
import type { Inspection } from "../inspection.ts";
import { findingsOf } from "./findings.ts";

/** Lambda keeps this many unreserved, so only an account with a reduced quota has fewer. */
const ENOUGH = 100;

export async function checkConcurrency({ askedBy, sharedConcurrency }: Inspection): Promise<Finding[]> {
  const { ok, warning, unreadable } = findingsOf("concurrency");
  try {
    const limit = await sharedConcurrency();
    if (limit === undefined) return [];
    if (limit >= ENOUGH) return [ok(`the account may run ${limit} invocations at once`)];
    return [
      warning(
        `the account may run only ${limit} invocations at once, so ${limit} slow drains starve the sweep and Spot warnings`,
        "aws service-quotas request-service-quota-increase --service-code lambda --quota-code L-B99A9384 --desired-value 1000",
      ),
    ];
  } catch (error) {
    const unread = unreadable("warning", "the account's Lambda concurrency", error);
    if (askedBy !== "function" || !isDenied(error)) return [unread];
    // A rollback cannot be tried out, but its permission came in the same release as this one.
    const older = findingsOf("function").warning(
      "the function's role seems older than the function, and may only cancel a refresh that asks to roll back",
      "Deploy this release's role, which allows autoscaling:RollbackInstanceRefresh and lambda:GetAccountSettings.",
    );
    return [unread, older];
  }
}
