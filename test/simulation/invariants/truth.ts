import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import type { Lambda } from "../lambda.ts";
import { DRAINER, instanceOf, type World } from "../world.ts";
import { Orders } from "./orders.ts";

const GOING = /^(Terminat|Warmed:|ReplacingRootVolume|RootVolumeReplaced)/;
export const SPOT_NOTICE_MS = 2 * MINUTE;

/** A node's labels, annotations, taints and cordon, each under a name of its own. */
export function marksOn(node): Map<string, string> {
  const marks = new Map();
  for (const key in node?.metadata.labels) marks.set(`label ${key}`, node.metadata.labels[key]);
  for (const key in node?.metadata.annotations) marks.set(`annotation ${key}`, node.metadata.annotations[key]);
  for (const { key, effect, value } of node?.spec.taints ?? []) marks.set(`taint ${key}:${effect}`, value ?? "");
  if (node?.spec.unschedulable) marks.set("cordon", "");
  return marks;
}

/**
 * What really happened, taken from the machines, Auto Scaling and the API server's own record of who wrote what.
 * It reads none of the function's logs, Leases or annotations, and shares none of its rules.
 */
export class Truth {
  world: World;
  lambda: Lambda;
  violations: string[] = [];
  openActions = new Set<LifecycleAction>();
  /** The latest of each, by instance. */
  spotWarnedAt = new Map<string, number>();
  noticedAt = new Map<string, number>();
  advisedAt = new Map<string, number>();
  stoppedGoingAt = new Map<string, number>();
  private states = new Map<string, string>();
  /** By node UID: who set each mark that is on it now. */
  authors = new Map<string, Map<string, string>>();
  /** The UIDs of the nodes that the function has marked as leaving. */
  drained = new Set<string>();
  /** By instance: since when its node has been Ready, or has not. */
  readyChangedAt = new Map<string, number>();
  /** By pod UID. */
  boundAt = new Map<string, number>();
  pods = new Map();
  budgetsChangedAt: number | undefined;
  orders = new Orders(() => this.now);
  private markListeners = [];

  constructor(world: World, lambda: Lambda) {
    this.world = world;
    this.lambda = lambda;
    const { aws, cluster } = world;
    aws.onAction((action) => this.openActions[action.endedAt === undefined ? "add" : "delete"](action));
    aws.onState(({ instanceId, state }) => {
      if (GOING.test(this.states.get(instanceId) ?? "")) this.stoppedGoingAt.set(instanceId, this.now);
      this.states.set(instanceId, state);
    });
    aws.onEvent(({ "detail-type": type, detail, resources }) => {
      const id = detail["instance-id"] as string;
      if (type === "EC2 Spot Instance Interruption Warning" && aws.machine(id).spot)
        this.spotWarnedAt.set(id, this.now);
      if (type === "EC2 Instance Rebalance Recommendation")
        for (const times of [this.noticedAt, this.advisedAt]) times.set(id, this.now);
      if (type === "AWS Health Event") this.noticedAt.set(resources[0], this.now);
    });
    cluster.store.listen(KINDS.nodes, (change) => this.seeNode(change));
    cluster.store.listen(KINDS.budgets, ({ type }) => {
      if (type !== "MODIFIED") this.budgetsChangedAt = this.now;
    });
    cluster.store.listen(KINDS.pods, ({ object, previous }) => {
      this.pods.set(object.metadata.uid, object);
      if (object.spec.nodeName && !previous?.spec.nodeName) this.boundAt.set(object.metadata.uid, this.now);
    });
  }

  get now() {
    return this.world.clock.now();
  }

  violated(invariant: string, what: string) {
    this.violations.push(`${invariant}: ${what}`);
    this.world.note?.("VIOLATION", `${invariant}: ${what}`);
  }

  /** Tells of each mark that the function sets, alters or removes: `{ node, mark, set, author }`. */
  onMark(listener) {
    this.markListeners.push(listener);
  }

  /** Leaving the group, or in or on its way to the warm pool. */
  isGoing(instanceId: string) {
    const state = this.world.aws.stateOf(instanceId);
    return state === undefined ? this.world.aws.machine(instanceId).state !== "running" : GOING.test(state);
  }

  since = (time: number | undefined) => this.now - (time ?? Number.NEGATIVE_INFINITY);

  /** Whether the function met a fault of one of these services at or after `time`. */
  troubleSince = (time: number, ...services: string[]) => services.some((name) => this.lambda.troubleAt[name] >= time);

  /** Whether the function met any fault at or after `time`, or the instance has lost its kubelet or its Node. */
  isDisturbed = (instanceId: string, time: number) =>
    this.troubleSince(time, "cluster", "autoscaling", "ec2", "events") ||
    this.world.sabotaged.has(instanceId) ||
    !this.world.nodeOf(instanceId);

  hasStep = (instanceId: string, step: string) =>
    Object.keys(this.world.nodeOf(instanceId)?.metadata.annotations ?? {}).some((key) => key.startsWith(`${step}.`));

  private isDrain = (action: LifecycleAction) => action.transition === "terminate" && this.world.isOurs(action);
  openDrains = () => [...this.openActions].filter(this.isDrain);
  drainsOf = (instanceId: string) => this.world.aws.actionsOf(instanceId).filter(this.isDrain);

  /** Whether even a pod at its latest start waits for the drain's turn, since an ABANDON would cost it nothing. */
  needsTurn({ group }: LifecycleAction) {
    const { maxConcurrentDrains, onDrainTimeout } = this.lambda.settings;
    return Boolean(maxConcurrentDrains && onDrainTimeout !== "force" && this.world.aws.group(group).retainOnAbandon);
  }

  /** When the action's time is up, if the function has seen it from the start. */
  deadlineOf(action: LifecycleAction, asOf = this.now) {
    const limit = this.world.aws.group(action.group).hooks.get(action.hook).globalSeconds * SECOND;
    return action.startedAt + Math.min(this.timeoutOf(action) + this.orders.grantedMs(action, asOf), limit);
  }

  timeoutOf({ transition, destination }: LifecycleAction) {
    const { drainTimeout, readyTimeout, warmUpTimeout } = this.lambda.settings;
    return transition === "terminate" ? drainTimeout : destination === "WarmPool" ? warmUpTimeout : readyTimeout;
  }

  private seeNode({ type, object: node, previous, cause }) {
    const instanceId = instanceOf(node);
    const wasReady = previous !== undefined && isReady(previous);
    if (wasReady !== (type !== "DELETED" && isReady(node))) this.readyChangedAt.set(instanceId, this.now);
    if (type === "DELETED" || (cause?.subresource && previous)) return;
    const authors = this.authors.get(node.metadata.uid) ?? new Map();
    this.authors.set(node.metadata.uid, authors);
    const writer = cause?.user.username ?? "controller";
    if (writer === DRAINER.username && node.metadata.annotations?.["node-drainer/marks"]?.includes('"leaving"'))
      this.drained.add(node.metadata.uid);
    const [before, after] = [marksOn(previous), marksOn(node)];
    for (const mark of new Set([...before.keys(), ...after.keys()])) {
      if (before.get(mark) === after.get(mark)) continue;
      const change = { node, instanceId, mark, set: after.has(mark), author: authors.get(mark) };
      if (change.set) authors.set(mark, writer);
      else authors.delete(mark);
      if (writer === DRAINER.username) for (const listener of this.markListeners) listener(change);
    }
  }
}
