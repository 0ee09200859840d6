import { clip } from "../base/text.ts";
import type { Outcome } from "../model/pod.ts";
import { isFromWebhook } from "../model/refusal.ts";
import { isOverload, statusOf, succeeded } from "./client.ts";
import type { ApiResponse } from "./transport.ts";

/** Sorts every answer of the Eviction API by what to do next. */
export function outcomeOf(response: ApiResponse): Outcome {
  if (succeeded(response)) return { kind: "accepted" };
  if (isOverload(response)) return { kind: "unclear", message: "the API server is overloaded" };
  const { status } = response;
  const { message: said = "", details } = statusOf(response);
  const message = clip(said, 300) || `HTTP ${status}`;
  const cause = (reason: string) => details?.causes?.find((each) => each.reason === reason);

  if (isFromWebhook(said)) return { kind: "refused", message };
  const budget = cause("DisruptionBudget");
  if (budget && (status === 429 || status === 403)) {
    // Retry-After is a fixed hint that the budget's status lags; that passes much sooner.
    const retrySoon = status === 403 || response.retryAfterSeconds !== undefined;
    return { kind: "budget", message: clip(budget.message ?? message, 300), retrySoon };
  }
  if (status === 403 && cause("NamespaceTerminating")) {
    return { kind: "refused", message: "its namespace is being deleted, which will remove it", goesAnyway: true };
  }
  if (status === 403 && /^poddisruptionbudget/i.test(said)) return { kind: "budget", message, retrySoon: true };
  if (status === 500 && /more than one PodDisruptionBudget/i.test(said)) {
    return { kind: "refused", message: "more than one budget selects it, so Kubernetes will never evict it" };
  }
  if (status === 404 || status === 409 || status === 401 || status >= 500) return { kind: "unclear", message };
  return { kind: "refused", message };
}
