import { type Clock, MINUTE, SECOND } from "../../src/base/clock.ts";
import { readSettings, type Settings } from "../../src/config/settings.ts";
import { invoke } from "../../src/invocation.ts";
import type { ApiRequest, ApiResponse } from "../../src/kubernetes/transport.ts";
import { Gateway } from "../sandbox/aws/gateway.ts";
import { drainerRules } from "../sandbox/aws/model.ts";
import { moveIntoTags } from "./by-tag.ts";
import { Chance } from "./chance.ts";
import { CLUSTER } from "./plan.ts";
import { Wire } from "./wire.ts";
import type { World } from "./world.ts";

const FUNCTION_ARN = `arn:aws:lambda:eu-west-1:111122223333:function:node-drainer-${CLUSTER}`;
const DURATIONS = /_TIMEOUT$|_AFTER$/;
export const LATEST_EVENT_MS = 5 * MINUTE;

/** One run of the function. Once it is over, by returning or by dying, none of its timers or answers ever comes. */
export class Invocation {
  name: string;
  lambda: Lambda;
  world: World;
  over = false;
  watches = new Set<() => void>();
  onKill: () => void;
  clock: Clock = {
    now: () => this.world.clock.now(),
    after: (ms, callback) => this.world.clock.after(ms, () => this.over || callback()),
  };

  constructor(lambda: Lambda, name: string, onKill: () => void) {
    this.lambda = lambda;
    this.world = lambda.world;
    this.name = name;
    this.onKill = onKill;
    lambda.running.add(this);
  }

  end(how: string) {
    this.over = true;
    this.lambda.running.delete(this);
    for (const stop of this.watches) stop();
    this.world.note?.(this.name, how);
  }

  kill(when: string) {
    if (this.over) return;
    this.end(`KILLED ${when}`);
    this.lambda.knownNodes = new Map();
    this.lambda.crashedAt.push(this.world.clock.now());
    this.onKill();
  }
}

/** Lambda and EventBridge: they run the real `invoke` for each event, and for the sweep once a minute. */
export class Lambda {
  world: World;
  chance: Chance;
  /** The plan's, as the function reads them. */
  settings: Settings;
  /** What a new invocation gets. */
  private deployed: Settings;
  gateway: Gateway;
  running = new Set<Invocation>();
  /** What a warm process remembers. A crash loses it. */
  knownNodes = new Map();
  /** Events and retries on their way. */
  pending = 0;
  invocations = 0;
  /** Outside calls of any kind, and those to Kubernetes alone. */
  calls = 0;
  requests = 0;
  /** The numbers of the calls that may change something. */
  writes = new Set<number>();
  crashedAt: number[] = [];
  /** When the function last met a fault, by service; `cluster` and `events` are among them. */
  troubleAt: Record<string, number> = {};
  /** The paths of the deletions that never arrived. For all that the function knows, only the answer was lost. */
  unansweredDeletions = new Set<string>();
  /** Told of each call that reaches AWS, before it takes effect. */
  onAwsCall: ((action: string, input) => void) | undefined;
  onAnswer: ((request: ApiRequest, response: ApiResponse, wire: Wire) => void) | undefined;
  onLog: ((line) => void) | undefined;
  onFailure: ((what: string, error?) => void) | undefined;

  constructor(world: World) {
    this.world = world;
    this.gateway = new Gateway(world.aws.account);
    this.chance = new Chance(world.plan.seed, 2);
    const text = (name: string, value) =>
      typeof value === "number" && DURATIONS.test(name) ? `${value}s` : value?.toString();
    const env = Object.entries(world.plan.settings).map(([name, value]) => [name, text(name, value)]);
    this.settings = readSettings({ CLUSTER_NAME: CLUSTER, ...Object.fromEntries(env) });
  }

  /** Invocations that are running keep the settings that they have. */
  redeploy(changes: Partial<Settings>) {
    this.deployed = { ...this.deployed, ...changes };
  }

  start() {
    this.deployed = this.world.plan.byTag ? moveIntoTags(this.world, this.settings) : this.settings;
    const { aws, clock } = this.world;
    aws.putCluster({ name: CLUSTER, endpoint: "https://cluster.invalid", caPem: "" });
    for (const rule of drainerRules(FUNCTION_ARN)) aws.putRule(rule);
    aws.onEvent((event) => aws.isRouted(event) && this.route(event));
    const tick = () => {
      this.run({ action: "sweep" });
      if (this.strikes("eventDoubled")) this.deliver({ action: "sweep" }, this.chance.between(0, SECOND));
      clock.after(MINUTE, tick);
    };
    clock.after(this.world.plan.firstSweepAt ?? this.chance.between(0, MINUTE), tick);
  }

  countCall(reads: boolean) {
    this.calls++;
    if (!reads) this.writes.add(this.calls);
    return this.world.plan.crashes?.find(({ call }) => call === this.calls)?.when;
  }

  private strikes = (fault: string) => !this.world.calm && this.chance.happens(this.world.plan.faults?.[fault]);

  private route(event) {
    const { chance, world } = this;
    const copies = this.strikes("eventLost") ? 0 : this.strikes("eventDoubled") ? 2 : 1;
    if (copies === 0) {
      world.note?.("events", `LOST: ${event["detail-type"]}`);
      this.troubleAt.events = world.clock.now();
    }
    for (let copy = 0; copy < copies; copy++) {
      const late = this.strikes("eventLate");
      if (late) this.troubleAt.events = world.clock.now();
      this.deliver(
        event,
        late ? chance.between(SECOND, chance.pick([20 * SECOND, LATEST_EVENT_MS])) : chance.between(50, 600),
      );
    }
  }

  private deliver(payload, afterMs: number, isRetry = false) {
    this.pending++;
    this.world.clock.after(afterMs, () => {
      this.pending--;
      this.run(payload, isRetry);
    });
  }

  private run(payload, isRetry = false) {
    const { world, deployed: settings, chance } = this;
    const retry = () => world.plan.lambdaRetries && !isRetry && this.deliver(payload, MINUTE, true);
    const invocation = new Invocation(this, `#${++this.invocations}`, retry);
    const { name, clock } = invocation;
    const wire = new Wire(invocation);
    const remainingMs = (world.plan.invocationSeconds ?? 900) * SECOND;
    const { detail } = payload;
    world.note?.(
      name,
      `starts: ${payload.action ?? payload["detail-type"]} ${detail?.EC2InstanceId ?? detail?.["instance-id"] ?? ""}`,
    );
    const cancelLimit = clock.after(remainingMs, () =>
      this.onFailure(`Invocation ${name} ran into Lambda's time limit`),
    );
    const write = (line) => {
      if (invocation.over) return;
      if (!line._aws) world.note?.(name, `${line.level} ${line.instanceId ?? ""} ${line.message}`);
      this.onLog?.(line);
    };
    const parts = { settings, clock, aws: wire.aws, transport: wire, write, random: chance.next, remainingMs };
    const postWebhook = async () => {};
    Object.assign(parts, { knownNodes: this.knownNodes });
    invoke(payload, { ...parts, postWebhook, requestId: `request-${this.invocations}`, functionArn: FUNCTION_ARN })
      .then(
        (answer) => invocation.over || invocation.end(world.note && `returns ${JSON.stringify(answer)}`),
        (error) => {
          if (invocation.over) return;
          invocation.end(`throws ${error.message}`);
          this.onFailure(`Invocation ${name} threw ${error.name}: ${error.message}`, error);
          retry();
        },
      )
      .then(cancelLimit);
  }
}
