import type { Account } from "./account.ts";
import { classicCalls } from "./classic-load-balancers.ts";
import { AwsError } from "./errors.ts";
import { targetGroupCalls } from "./target-groups.ts";
import { TokenBucket } from "./token-bucket.ts";

export const CLASSIC_VERSION = "2012-06-01";
const SERVICE = "elasticloadbalancing:";
/** For all callers of an account together, and for each API version. */
const RATE_LIMIT = { burst: 40, perSecond: 10 };

/** The two API versions share their IAM names. `DescribeTags` is in both, and is told by its input. */
export const isClassicCall = (action: string, input): boolean =>
  action === `${SERVICE}DescribeTags`
    ? "LoadBalancerNames" in input
    : action.startsWith(SERVICE) && action.slice(SERVICE.length) in classicCalls;

export const loadBalancingCalls = {
  ...classicCalls,
  ...targetGroupCalls,
  DescribeTags: (account: Account, input) =>
    ("LoadBalancerNames" in input ? classicCalls : targetGroupCalls).DescribeTags(account, input),
};

const services = new WeakMap<Account, { classic: TokenBucket; current: TokenBucket; downUntil: number }>();

function serviceOf(account: Account) {
  if (!services.has(account))
    services.set(account, { classic: new TokenBucket(), current: new TokenBucket(), downUntil: 0 });
  return services.get(account);
}

/** The API answers 503 to every caller for this long. The load balancers go on working. */
export function breakLoadBalancingApi(account: Account, forMs: number) {
  serviceOf(account).downUntil = account.clock.now() + forMs;
}

/** Throws where Elastic Load Balancing would turn the call away. Other services' calls pass. */
export function admitLoadBalancingCall(account: Account, action: string, input) {
  if (!action.startsWith(SERVICE)) return;
  const now = account.clock.now();
  const { classic, current, downUntil } = serviceOf(account);
  if (now < downUntil) throw new AwsError("ServiceUnavailable", "Service Unavailable", 503);
  if (!(isClassicCall(action, input) ? classic : current).take(RATE_LIMIT, now))
    throw new AwsError("ThrottlingException", "Rate exceeded");
}
