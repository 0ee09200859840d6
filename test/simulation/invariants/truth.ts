import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { CANDIDATE, taintOf } from "../../sandbox/autoscaler/planner.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import type { Lambda } from "../lambda.ts";
import { DRAINER, instanceOf, STARTUP_TAINT, type World } from "../world.ts";
import { HEARD_WITHIN_MS, Orders } from "./orders.ts";
import { HASH, isDaemonTarget, isLeaving } from "./pods.ts";
import { Replicas } from "./replicas.ts";
import { settingsOf } from "./settings.ts";

const MARKS = "node-drainer/marks";
const GOING = /^(Terminat|Warmed:|ReplacingRootVolume|RootVolumeReplaced)/;
export const SPOT_NOTICE_MS = 2 * MINUTE;
/** "Well after the deadline", for a Spot warning that came to nothing. */
export const FALSE_WARNING_MS = SPOT_NOTICE_MS + 5 * MINUTE;

export const isWarmUp = ({ transition, destination }: LifecycleAction) =>
  transition === "launch" && destination === "WarmPool";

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
  settings: ReturnType<typeof settingsOf>;
  replicas: Replicas;
  violations: string[] = [];
  openActions = new Set<LifecycleAction>();
  /** The latest of each, by instance. */
  spotWarnedAt = new Map<string, number>();
  noticedAt = new Map<string, number>();
  advisedAt = new Map<string, number>();
  /** When cluster-autoscaler last put its soft taint on the node, and when it was last seen there. */
  noticeBeganAt = new Map<string, number>();
  private noticeSeenAt = new Map<string, number>();
  stoppedGoingAt = new Map<string, number>();
  private states = new Map<string, string>();
  /** By node UID: who set each mark that is on it now. */
  authors = new Map<string, Map<string, string>>();
  /** The UIDs of the nodes that the function has changed while their instance was leaving. */
  drained = new Set<string>();
  /** By instance: since when its node has been Ready, or has not. */
  readyChangedAt = new Map<string, number>();
  /** By instance: when its state in the load balancer last changed. */
  targetChangedAt = new Map<string, number>();
  /** The instances whose Node has been deleted at some time. */
  lostItsNode = new Set<string>();
  /** By pod UID. */
  boundAt = new Map<string, number>();
  pods = new Map();
  /** The UIDs of the pods that the function has taken from their ReplicaSet. */
  detached = new Set<string>();
  /** The drains in which the function has deleted a pod, and not evicted it. */
  deletedIn = new Set<LifecycleAction>();
  budgetsChangedAt: number | undefined;
  orders = new Orders(() => this.now);
  private markListeners = [];

  constructor(world: World, lambda: Lambda) {
    this.world = world;
    this.lambda = lambda;
    this.settings = settingsOf(world.plan);
    this.replicas = new Replicas(this);
    const { aws, cluster } = world;
    aws.onAction((action) => this.openActions[action.endedAt === undefined ? "add" : "delete"](action));
    aws.onTarget(({ id }) => this.targetChangedAt.set(id, this.now));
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
    cluster.store.listen(KINDS.pods, ({ type, object, previous, cause }) => {
      this.pods.set(object.metadata.uid, object);
      if (cause?.user === DRAINER && previous.metadata.labels?.[HASH] && !object.metadata.labels?.[HASH])
        this.detached.add(object.metadata.uid);
      // Someone else's deletion cannot be told from the function's own that got no answer.
      const { namespace, name } = object.metadata;
      const isDeleted = type === "DELETED" && !cause?.subresource;
      const isInDoubt = isDeleted && lambda.unansweredDeletions.has(`/api/v1/namespaces/${namespace}/pods/${name}`);
      if (
        (isInDoubt || (cause?.user === DRAINER && cause.verb === "delete")) &&
        !isLeaving(previous) &&
        !isDaemonTarget(world, previous)
      ) {
        const { instanceId } = world.kubelets.of(object.spec.nodeName).options;
        for (const drain of this.openDrains()) if (drain.instanceId === instanceId) this.deletedIn.add(drain);
      }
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

  isWarned = (instanceId: string) => this.since(this.spotWarnedAt.get(instanceId)) < FALSE_WARNING_MS + MINUTE;
  isLeaving = (instanceId: string) => this.isGoing(instanceId) || this.isWarned(instanceId);

  /** The autoscaler takes its taint off for as long as a move lasts, which is ten minutes at most, faults apart. */
  hasHadNotice(instanceId: string) {
    const node = this.world.nodeOf(instanceId);
    return Boolean(node && taintOf(node, CANDIDATE)) || this.since(this.noticeSeenAt.get(instanceId)) < 10 * MINUTE;
  }

  /** A move ahead of cluster-autoscaler goes on until the hook's event, or else a sweep, has brought its drain. */
  mayStillBeMoved({ instanceId, startedAt }: LifecycleAction) {
    const unseenMs = this.troubleSince(startedAt, "events") ? MINUTE : 0;
    return this.hasHadNotice(instanceId) && this.since(startedAt) < HEARD_WITHIN_MS + unseenMs;
  }

  /** A release is of one wait. That of a retained instance is given just before the wait opens. */
  isReleased(instanceId: string) {
    const latest = this.world.aws.actionsOf(instanceId).findLast(this.world.isOurs);
    return this.orders.releasedAt.get(instanceId) >= latest?.startedAt - MINUTE;
  }

  /** Whether the node is fit for work, going by its machine and its kubelet. */
  isUsable(instanceId: string) {
    const node = this.world.nodeOf(instanceId);
    const { ready, alive } = this.world.kubeletOf.get(instanceId) ?? {};
    return Boolean(
      node && isReady(node) && ready && alive && !node.spec.taints?.some(({ key }) => key === STARTUP_TAINT),
    );
  }

  since = (time: number | undefined) => this.now - (time ?? Number.NEGATIVE_INFINITY);

  /** Whether the function met a fault of one of these services at or after `time`. */
  troubleSince = (time: number, ...services: string[]) => services.some((name) => this.lambda.troubleAt[name] >= time);

  /** A Spot drain does not wait for Auto Scaling to tell the group's tags, and then goes by the function's settings. */
  mayMissItsTags(instanceId: string) {
    const warnedAt = this.spotWarnedAt.get(instanceId);
    const since = Math.min(
      warnedAt,
      this.openDrains().find((each) => each.instanceId === instanceId)?.startedAt ?? warnedAt,
    );
    return this.world.plan.byTag && this.since(warnedAt) < SPOT_NOTICE_MS && this.troubleSince(since, "autoscaling");
  }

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
    const { maxConcurrentDrains, onDrainTimeout } = this.settings;
    return Boolean(maxConcurrentDrains && onDrainTimeout !== "force" && this.world.aws.group(group).retainOnAbandon);
  }

  /** Whether an ABANDON leaves the machine running: retained, or in a pool of running instances. */
  outlivesAbandon({ group, destination, transition }: LifecycleAction) {
    const { retainOnAbandon, warmPool } = this.world.aws.group(group);
    return (
      (retainOnAbandon && transition === "terminate") || (destination === "WarmPool" && warmPool?.state === "Running")
    );
  }

  /** When the action's time is up, if the function has seen it from the start. */
  deadlineOf(action: LifecycleAction, asOf = this.now) {
    return Math.min(
      action.startedAt + this.timeoutOf(action) + this.orders.grantedMs(action, asOf),
      this.limitOf(action),
    );
  }

  /** Where the group has a load balancer of its own, a drain begins this long before its hook opens. */
  leadOf = (group: string | undefined) => (this.world.groups.get(group)?.deregistrationSeconds ?? 0) * SECOND;

  /** When Auto Scaling ends the action, whatever the heartbeats. */
  limitOf = ({ group, hook, startedAt }: LifecycleAction) =>
    startedAt + this.world.aws.group(group).hooks.get(hook).globalSeconds * SECOND;

  timeoutOf({ transition, destination }: LifecycleAction) {
    const { drainTimeout, readyTimeout, warmUpTimeout } = this.settings;
    return transition === "terminate" ? drainTimeout : destination === "WarmPool" ? warmUpTimeout : readyTimeout;
  }

  private seeNode({ type, object: node, previous, cause }) {
    const instanceId = instanceOf(node);
    if (type === "DELETED") this.lostItsNode.add(instanceId);
    const wasReady = previous !== undefined && isReady(previous);
    if (wasReady !== (type !== "DELETED" && isReady(node))) this.readyChangedAt.set(instanceId, this.now);
    // A story may say that it has been so for some time.
    const { status, lastTransitionTime } = node.status.conditions?.find(({ type }) => type === "Ready") ?? {};
    const saidAt = Date.parse(lastTransitionTime) + SECOND;
    if (status === "False" && saidAt < this.readyChangedAt.get(instanceId)) this.readyChangedAt.set(instanceId, saidAt);
    if (type === "DELETED" || (cause?.subresource && previous)) return;
    if (previous && taintOf(previous, CANDIDATE)) this.noticeSeenAt.set(instanceId, this.now);
    else if (taintOf(node, CANDIDATE)) this.noticeBeganAt.set(instanceId, this.now);
    const authors = this.authors.get(node.metadata.uid) ?? new Map();
    this.authors.set(node.metadata.uid, authors);
    // The command is the product too, though it writes under the person's name.
    const isOurs = node.metadata.annotations?.[MARKS] !== previous?.metadata.annotations?.[MARKS] && cause;
    const writer = isOurs ? DRAINER.username : (cause?.user.username ?? "controller");
    if (writer === DRAINER.username && this.isLeaving(instanceId)) this.drained.add(node.metadata.uid);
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
