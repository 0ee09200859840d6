import type { Account } from "./account.ts";
import { autoScalingReads } from "./autoscaling-reads.ts";
import { autoScalingWrites } from "./autoscaling-writes.ts";
import { ec2Calls } from "./ec2-calls.ts";
import { AwsError, connectionReset } from "./errors.ts";
import { admitLoadBalancingCall, loadBalancingCalls } from "./load-balancing.ts";
import { otherCalls } from "./other-calls.ts";
import { refreshCalls } from "./refresh-calls.ts";
import { TokenBucket } from "./token-bucket.ts";
import type { Call, Fault, Throttle } from "./types.ts";

const under = (service: string, calls) =>
  Object.entries(calls).map(([name, handler]) => [`${service}:${name}`, handler]);

const HANDLERS = new Map([
  ...under("autoscaling", { ...autoScalingReads, ...autoScalingWrites, ...refreshCalls }),
  ...under("ec2", ec2Calls),
  ...under("elasticloadbalancing", loadBalancingCalls),
  ...Object.entries(otherCalls),
]);

function applies({ match = "*", caller }: Fault, call: Call) {
  if (caller && caller !== call.caller) return false;
  if (typeof match === "function") return match(call);
  return match.endsWith("*") ? call.action.startsWith(match.slice(0, -1)) : call.action === match;
}

/** What stands before every service: the record of calls, throttling and injected faults. */
export class Gateway {
  calls: Call[] = [];
  throttle: Record<string, Throttle>;
  /** How long the next answer is on its way. */
  latencyMs?: () => number;
  #account: Account;
  #faults = new Set<Fault>();
  #buckets = new Map();

  constructor(account: Account, throttle = {}) {
    this.#account = account;
    this.throttle = throttle;
  }

  inject(fault: Fault): () => void {
    const own = { ...fault };
    this.#faults.add(own);
    return () => void this.#faults.delete(own);
  }

  perform(action: string, input, caller: string) {
    const handler = HANDLERS.get(action);
    if (!handler) throw new AwsError("InvalidAction", `The simulator does not know ${action}`);
    return handler(this.#account, input, caller);
  }

  async call(action: string, input, caller: string) {
    const call: Call = { time: this.#account.clock.now(), action, input, caller };
    this.calls.push(call);
    try {
      const fault = this.#faultFor(call);
      if (fault?.delayMs) await new Promise((resolve) => this.#account.after(fault.delayMs, resolve));
      if (fault && !fault.afterEffect) await this.#strike(fault);
      this.#takeToken(action.slice(0, action.indexOf(":")));
      admitLoadBalancingCall(this.#account, action, input);
      const output = await this.perform(action, input, caller);
      if (fault?.afterEffect) await this.#strike(fault);
      return output;
    } catch (error) {
      call.error = error.code ?? error.name;
      throw error;
    } finally {
      if (this.latencyMs) await new Promise((resolve) => this.#account.after(this.latencyMs(), resolve));
      this.#account.tell("call", call);
    }
  }

  #faultFor(call: Call) {
    for (const fault of this.#faults) {
      if (!applies(fault, call)) continue;
      if (fault.times !== undefined && --fault.times <= 0) this.#faults.delete(fault);
      return fault;
    }
    return undefined;
  }

  async #strike({ hang, error }: Fault) {
    if (hang) await new Promise(() => {});
    if (error === "reset") throw connectionReset();
    if (error) throw new AwsError(error.code, error.message ?? error.code, error.status);
  }

  #takeToken(service: string) {
    const limit = this.throttle[service];
    if (!limit) return;
    if (!this.#buckets.has(service)) this.#buckets.set(service, new TokenBucket());
    if (this.#buckets.get(service).take(limit, this.#account.clock.now())) return;
    if (service === "ec2") throw new AwsError(limit.code ?? "RequestLimitExceeded", "Request limit exceeded.", 503);
    throw new AwsError(limit.code ?? "Throttling", "Rate exceeded");
  }
}
