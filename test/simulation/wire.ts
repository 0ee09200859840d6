import { SECOND } from "../../src/base/clock.ts";
import type { ApiRequest, Transport } from "../../src/kubernetes/transport.ts";
import { AwsError, connectionReset } from "../sandbox/aws/errors.ts";
import { expired, Refusal } from "../sandbox/memory/status.ts";
import type { Invocation } from "./lambda.ts";
import { admitAwsCall, obstacleTo } from "./obstacles.ts";
import { DRAINER } from "./world.ts";

export const DRAINER_KEY = "AKIADRAINER000000000";
const AWS_TIMEOUT_MS = 5 * SECOND;

const AWS_FAULTS = ["throttled", "rate exceeded", "500", "reset", "hangs", "slow", "reply lost", "500 after the write"];
const CLUSTER_FAULTS = [
  "overloaded",
  "500",
  "503",
  "401",
  "refused",
  "silent",
  "slow",
  "reply lost",
  "504 after the write",
];
const WATCH_FAULTS = ["breaks", "expires", "ends early", "goes silent", "lags"];

const AWS_ERRORS = {
  throttled: () => new AwsError("Throttling", "Rate exceeded"),
  "rate exceeded": () => new AwsError("RateExceeded", "Rate exceeded"),
  500: () => new AwsError("InternalFailure", "An internal error occurred", 500),
  reset: connectionReset,
};
const CLUSTER_ANSWERS = {
  overloaded: { status: 429, body: "Too many requests, please try again later.\n", retryAfterSeconds: 2 },
  500: new Refusal(500, "InternalError", "etcdserver: leader changed"),
  503: { status: 503, body: "<html>Service Unavailable</html>" },
  401: new Refusal(401, "Unauthorized", "Unauthorized"),
};
const GATEWAY_TIMEOUT = new Refusal(504, "Timeout", "request did not complete within the allotted timeout");
const timedOut = () => Object.assign(new Error("no answer in time"), { name: "TimeoutError" });

export const describeRequest = ({ method, path, query }: ApiRequest) =>
  `${query?.watch ? "WATCH" : method} ${path} ${query?.fieldSelector ?? query?.labelSelector ?? ""}`.trim();

/** The network between one invocation and the world: delay, and every way in which a call can go wrong. */
export class Wire implements Transport {
  private invocation: Invocation;

  constructor(invocation: Invocation) {
    this.invocation = invocation;
  }

  aws = (action: string, input) => {
    const { world, lambda } = this.invocation;
    const fault = this.fault("aws", AWS_FAULTS);
    const name = world.note && `${action} ${input.InstanceId ?? ""} ${input.LifecycleActionResult ?? ""}`.trim();
    const sentAt = world.clock.now();
    if (fault) lambda.troubleAt[action.slice(0, action.indexOf(":"))] = world.clock.now();
    return this.exchange({ name, reads: /:(Describe|Get)/.test(action) }, fault, AWS_TIMEOUT_MS, () => {
      if (AWS_ERRORS[fault]) throw AWS_ERRORS[fault]();
      admitAwsCall(action, world);
      lambda.onAwsCall?.(action, input);
      // Without a token, an answer that is held up on its way reaches whichever wait is open by then. That is no verdict on it.
      const strays =
        input.LifecycleActionResult &&
        world.aws.actionsOf(input.InstanceId).some(({ startedAt }) => startedAt > sentAt);
      const output = lambda.gateway.perform(action, input, strays && fault === "slow" ? undefined : DRAINER_KEY);
      if (fault === "500 after the write") throw AWS_ERRORS[500]();
      return output;
    });
  };

  request = (request: ApiRequest) => {
    const { world, lambda } = this.invocation;
    const fault = this.clusterFault();
    const { refusal, hangsMs } = obstacleTo(request, world) ?? {};
    lambda.requests++;
    if (fault === "silent" && request.method === "DELETE") lambda.unansweredDeletions.add(request.path);
    const serve = () => {
      if (fault === "refused") throw new Error("connect ECONNREFUSED");
      if (CLUSTER_ANSWERS[fault]) return CLUSTER_ANSWERS[fault];
      if (refusal) return refusal;
      const response = world.cluster.serve(request, DRAINER);
      lambda.onAnswer?.(request, response, this);
      return fault === "504 after the write" ? GATEWAY_TIMEOUT : response;
    };
    const call = { name: world.note && describeRequest(request), reads: (request.method ?? "GET") === "GET" };
    return this.exchange(call, fault, request.timeoutMs, serve, hangsMs);
  };

  watch = (request: ApiRequest, onEvent) => {
    const { invocation } = this;
    const { world, lambda, clock } = invocation;
    const refusal = this.clusterFault();
    const fault = this.fault("watch", WATCH_FAULTS);
    const name = world.note && describeRequest(request);
    const { promise: ended, resolve, reject } = deferred();
    let lagMs = 3;
    let silent = false;
    let over = false;
    let stream: ReturnType<typeof world.cluster.watch> | undefined;
    const timers = [clock.after(request.timeoutMs, () => end(reject, timedOut()))];
    const end = (settle?, outcome = { status: 200, body: undefined }) => {
      over = true;
      stream?.stop();
      for (const cancel of timers) cancel();
      invocation.watches.delete(end);
      settle?.(outcome);
    };
    const later = (act: () => void) => silent || over || clock.after(lagMs, () => over || act());
    const strike = () => {
      world.note?.(invocation.name, `${name} ${fault}`);
      lambda.troubleAt.cluster = clock.now() + (fault === "goes silent" ? request.timeoutMs : 0);
      if (fault === "goes silent") silent = true;
      if (fault === "lags") lagMs = 3 * SECOND;
      if (fault === "breaks") end(reject, new Error("read ECONNRESET"));
      if (fault === "expires") onEvent({ type: "ERROR", object: expired("too old resource version").body });
      if (fault === "expires" || fault === "ends early") end(resolve);
    };
    lambda.requests++;
    invocation.watches.add(end);
    this.exchange({ name, reads: true }, refusal, request.timeoutMs, () => {
      if (refusal === "refused") throw new Error("connect ECONNREFUSED");
      if (CLUSTER_ANSWERS[refusal] || over || invocation.over) return CLUSTER_ANSWERS[refusal];
      const obstacle = obstacleTo(request, world);
      if (obstacle) return obstacle.refusal;
      stream = world.cluster.watch(request, (event) => later(() => onEvent(event)), DRAINER);
      if (stream.refusal) lambda.onAnswer?.(request, stream.refusal, this);
      stream.ended.then(
        (response) => later(() => end(resolve, response)),
        () => {},
      );
      if (fault) timers.push(clock.after(lambda.chance.between(0, lambda.chance.pick([1, 30]) * SECOND), strike));
    }).then(
      (answer) => answer && end(resolve, answer),
      (error) => end(reject, error),
    );
    return { ended, stop: () => end(resolve) };
  };

  private fault(kind: string, faults: string[]) {
    const { world, lambda } = this.invocation;
    return !world.calm && lambda.chance.happens(world.plan.faults?.[kind]) ? lambda.chance.pick(faults) : undefined;
  }

  private clusterFault() {
    const { world, lambda } = this.invocation;
    const fault = world.outage ?? this.fault("kubernetes", CLUSTER_FAULTS);
    if (fault) lambda.troubleAt.cluster = world.clock.now();
    return fault;
  }

  /** A request that has left takes effect even if its sender has died since, unless it still hangs in admission. */
  private exchange({ name, reads }, fault: string | undefined, timeoutMs: number, serve, hangsMs = 0) {
    const { invocation } = this;
    const { world, lambda, clock } = invocation;
    const sentAt = world.clock.now();
    const crash = invocation.over ? "before" : lambda.countCall(reads);
    if (crash === "before") invocation.kill(`before ${name}`);
    return new Promise((resolve, reject) => {
      if (crash === "before") return;
      const unanswered = fault === "hangs" || fault === "silent" || fault === "reply lost";
      if (unanswered) clock.after(timeoutMs, () => reject(timedOut()));
      const arrive = () => {
        let outcome: { value?; error? } = {};
        world.callSentAt = sentAt;
        try {
          if (fault !== "hangs" && fault !== "silent") outcome = { value: serve() };
        } catch (error) {
          if (error instanceof TypeError) throw error;
          outcome = { error };
        }
        const { value, error } = outcome;
        world.note?.(
          invocation.name,
          `${name} -> ${error?.message ?? value?.status ?? "ok"}${fault ? ` (FAULT: ${fault})` : ""}`,
        );
        if (crash === "after") invocation.kill(`after ${name}`);
        if (unanswered) return;
        if (value?.delayMs >= timeoutMs) clock.after(timeoutMs, () => reject(timedOut()));
        else clock.after(value?.delayMs ?? 3, () => (error ? reject(error) : resolve(value)));
      };
      world.clock.after(
        lambda.chance.between(2, fault === "slow" ? Math.min(timeoutMs, 10 * SECOND) - 10 : 25),
        hangsMs
          ? () => clock.after(Math.min(hangsMs, timeoutMs), hangsMs < timeoutMs ? arrive : () => reject(timedOut()))
          : arrive,
      );
    });
  }
}

function deferred() {
  const parts = { promise: undefined, resolve: undefined, reject: undefined };
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
}
