import { backoff, type Clock, SECOND, sleep } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Scope } from "../base/scope.ts";
import type { AwsAction, AwsApi } from "./api.ts";

const PATIENCE_MS = 20 * SECOND;
const SHORTEST_HOOK_MS = 30 * SECOND;
const LASTING_HOOK_MS = 300 * SECOND;

// EC2 allows an account 100 calls at once and 20 a second. AWS gives no figures for Auto Scaling.
const BURST = 60;
const CALL_MS = 80;

export class AwsError extends Error {
  override name = "AwsError";
  readonly code: string;
  readonly throttled: boolean;
  readonly transient: boolean;

  constructor(action: AwsAction, cause: unknown) {
    const { name = "Error", $metadata } = cause as { name?: string; $metadata?: { httpStatusCode?: number } };
    super(`${action} failed: ${name}: ${messageOf(cause)}`);
    const status = $metadata?.httpStatusCode;
    this.code = name;
    this.throttled = status === 429 || /Throttl|RateExceeded|RequestLimitExceeded/.test(name);
    const noAnswer = status === undefined && name !== "CredentialsProviderError";
    this.transient = this.throttled || noAnswer || (status ?? 0) >= 500;
  }
}

/** For `catch`: makes `undefined` of the error whose code begins so. */
export const unless =
  (code: string) =>
  (error: unknown): undefined => {
    if (error instanceof AwsError && error.code.startsWith(code)) return undefined;
    throw error;
  };

function mayRepeat(action: AwsAction, error: AwsError, failures: number): boolean {
  // If these took effect after all, a repeat would end the instance's next wait, or send a second message.
  if (action === "autoscaling:CompleteLifecycleAction" || action === "sns:Publish") return error.throttled;
  // A drain times an outage of the load balancer API itself, and a control goes on without the operator's name.
  if (/^(elasticloadbalancing|sts):/.test(action) && !error.throttled) return error.transient && failures < 2;
  return error.transient;
}

/** Where many invocations are throttled, the less time a call's hook may have left, the more often it is tried. */
function pauseAfter({ throttled }: AwsError, failures: number, hookLeftMs: number): number {
  if (!throttled) return backoff(failures, 200, 3 * SECOND);
  if (hookLeftMs <= 0) return backoff(failures, 2 * SECOND, 10 * SECOND);
  return backoff(failures, 400, Math.max(100, (hookLeftMs - 5 * SECOND) / 8));
}

const hooksIn = (output: unknown): Array<{ HeartbeatTimeout?: number }> =>
  (output as { LifecycleHooks?: Array<{ HeartbeatTimeout?: number }> } | undefined)?.LifecycleHooks ?? [];

/** A token bucket, so that one invocation leaves a part of the account's rate limit to its other users. */
function rateLimit(clock: Clock): () => Promise<void> {
  let nextAt = Number.NEGATIVE_INFINITY;
  return async () => {
    nextAt = Math.max(nextAt, clock.now() - BURST * CALL_MS) + CALL_MS;
    if (nextAt > clock.now()) await sleep(clock, nextAt - clock.now());
  };
}

/**
 * Repeats what may be repeated, after a random pause. The SDK's own retries miss `RateExceeded`, and would
 * not run on the handed-in clock.
 */
export function patiently<Allowed extends AwsAction>(
  api: AwsApi<Allowed>,
  scope: Scope,
  random: () => number,
): AwsApi<Allowed> {
  const { clock } = scope;
  const limits: Record<string, () => Promise<void>> = { autoscaling: rateLimit(clock), ec2: rateLimit(clock) };
  // Until a first heartbeat has got through, every call may be on the way to one.
  let firstHeartbeatBy = clock.now() + SHORTEST_HOOK_MS;
  // Where every hook is known to last, no call is urgent, which leaves the rate limit to those that are.
  const hookTimeouts = new Set<number>();
  const hooksLast = (): boolean => hookTimeouts.size > 0 && Math.min(...hookTimeouts) >= LASTING_HOOK_MS;
  return async (action, input) => {
    const isHeartbeat = action === "autoscaling:RecordLifecycleActionHeartbeat";
    if (!isHeartbeat) await limits[action.split(":")[0] ?? ""]?.();
    const giveUpAt = clock.now() + PATIENCE_MS;
    const dueAt = isHeartbeat && clock.now() > firstHeartbeatBy ? giveUpAt : firstHeartbeatBy;
    for (let failures = 1; ; failures++) {
      scope.assertOpen();
      try {
        const output = await api(action, input);
        if (isHeartbeat) firstHeartbeatBy = 0;
        for (const { HeartbeatTimeout = 0 } of hooksIn(output)) hookTimeouts.add(HeartbeatTimeout * SECOND);
        return output;
      } catch (cause) {
        const error = new AwsError(action, cause);
        if (!mayRepeat(action, error, failures) || clock.now() >= giveUpAt) throw error;
        const pause = pauseAfter(error, failures, hooksLast() ? 0 : dueAt - clock.now());
        await sleep(clock, Math.ceil(pause * (0.5 + random())));
        // The verdict may no longer hold, so its caller looks again.
        if (action === "autoscaling:CompleteLifecycleAction") throw error;
      }
    }
  };
}
