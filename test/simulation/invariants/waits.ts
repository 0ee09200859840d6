import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { inRotation } from "../../sandbox/aws/targets.ts";
import { budgetsOf, isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { hasEnded } from "../../sandbox/memory/registry.ts";
import { EXCLUDED } from "../cloud.ts";
import { DRAINER_KEY } from "../wire.ts";
import { REPLACE_FIRST } from "../workloads.ts";
import {
  couldBeEvicted,
  instanceUnder,
  isLeaving,
  isPinned,
  mayFinish,
  ownerKindOf,
  podsToMove,
  tierOf,
  workloadOf,
} from "./pods.ts";
import type { Timetable } from "./timetable.ts";
import { marksOn, type Truth } from "./truth.ts";

/** After a fault or a crash, the function may be away or backing off for this long. */
const RECOVERY_MS = 100 * SECOND;
/** A drain that someone else has ended keeps its turn until a heartbeat or a sweep finds that out. */
const TURN_LINGERS_MS = 3 * MINUTE;
/** A Network Load Balancer may go on sending for this long, and says nothing of it. */
const LINGERS_MS = 3 * MINUTE;
/** A node that has not been Ready for this long will not stop its pods. */
const BROKEN_AFTER_MS = 10 * MINUTE;

/** What one drain may be waiting for, going by the cluster and the account alone. */
export class Waits {
  private balancedAt: number | undefined;
  /** When something last held all of the node's pods, or one of them. A wait for a successor begins after that. */
  private heldAt = new Map<string, number>();
  private moved = new Map<string, object>();

  constructor(
    private readonly truth: Truth,
    private readonly timetable: Timetable,
    private readonly action: LifecycleAction,
  ) {
    // Nothing tells for how long a node that is out of its load balancers at the start has been.
    const marks = marksOn(truth.world.nodeOf(action.instanceId));
    const isOut = marks.has("taint ToBeDeletedByClusterAutoscaler:NoSchedule") || marks.has(`label ${EXCLUDED}`);
    if (isOut && action.origin !== "WarmPool") this.balancedAt = action.startedAt;
  }

  isCalm(instanceId: string, quietSince = this.truth.now - RECOVERY_MS) {
    const { truth } = this;
    return (
      !truth.troubleSince(quietSince, "cluster", "autoscaling", "ec2", "events", "elasticloadbalancing") &&
      !truth.isWarned(instanceId) &&
      !truth.lambda.crashedAt.some((time) => time >= quietSince)
    );
  }

  isWorkable(instanceId: string, quietSince?: number) {
    const { world } = this.truth;
    const node = world.nodeOf(instanceId);
    return this.isCalm(instanceId, quietSince) && !world.sabotaged.has(instanceId) && node && isReady(node);
  }

  /** Whether the cluster shows that nothing on the node will ever stop a pod. */
  isBroken() {
    const { world } = this.truth;
    const { instanceId } = this.action;
    const ready = world.nodeOf(instanceId)?.status.conditions.find(({ type }) => type === "Ready");
    if (!ready || ready.status === "True" || world.kubeletOf.get(instanceId).alive) return false;
    return ready.status === "Unknown" || this.truth.since(Date.parse(ready.lastTransitionTime)) > BROKEN_AFTER_MS;
  }

  turnsAreTaken(lookMs: number) {
    const { truth } = this;
    const { maxConcurrentDrains } = truth.settings;
    if (!maxConcurrentDrains) return false;
    const holders = truth.world.aws.actions.filter((other) => {
      if (other === this.action || other.transition !== "terminate" || !truth.world.isOurs(other)) return false;
      if (other.endedAt === undefined) return !this.onlyWaitsForWork(other);
      return truth.since(other.endedAt) < (other.caller === DRAINER_KEY ? lookMs : TURN_LINGERS_MS);
    });
    // Where a group has a load balancer of its own, a drain begins before its hook.
    const early = [...truth.world.groups.keys()]
      .filter((group) => truth.leadOf(group) > 0)
      .flatMap((group) => truth.world.aws.instancesOf(group, "Terminating"));
    return holders.length + early.length >= maxConcurrentDrains;
  }

  /** Whether something holds every pod. To be asked at each look, and before the two below. */
  holdsAll(lookMs: number): boolean {
    const { truth, action } = this;
    const paused = truth.orders.pausedSince(action.group) !== undefined;
    const isKept =
      paused || this.turnsAreTaken(lookMs) || this.awaitsNode() || truth.hasStep(action.instanceId, "pre-drain");
    const holds = this.isBalanced(isKept) || isKept;
    if (holds) this.heldAt.set("all", truth.now);
    return holds;
  }

  holdsPod(pod, neighbours): boolean {
    const { truth, action } = this;
    const { replicas, settings } = truth;
    this.moved.set(workloadOf(pod), pod);
    if (mayFinish(truth, pod) || neighbours.some((other) => tierOf(other) < tierOf(pod))) {
      this.heldAt.set(pod.metadata.uid, truth.now);
      return true;
    }
    // That an unknown controller makes no successor shows only once the pod before is gone, also from a dead node.
    const isEnding = (other) => isLeaving(other) || (!isReady(other) && replicas.servingSince.has(other.metadata.uid));
    // So it does not show either while that pod is on a machine that goes without a drain.
    const goesUndrained = (other) => {
      const id = instanceUnder(truth, other);
      return id && truth.isLeaving(id) && !truth.openDrains().some(({ instanceId }) => instanceId === id);
    };
    const others = ownerKindOf(pod) && !replicas.controllerOf(pod) ? replicas.besides(pod) : [];
    if (others.some(isEnding) || (others.some(goesUndrained) && this.hasPatienceFor(pod))) return true;
    if (replicas.isHopeless(pod) || !isReady(pod) || (settings.keepServing === "off" && !replicas.mayRunTwice(pod)))
      return false;
    const goesElsewhere = (other) =>
      other.spec.nodeName &&
      other.spec.nodeName !== pod.spec.nodeName &&
      !isLeaving(other) &&
      truth.isLeaving(instanceUnder(truth, other));
    if (replicas.besides(pod).some(goesElsewhere)) this.heldAt.set(pod.metadata.uid, truth.now);
    else if (!replicas.awaitsPod(pod, action.startedAt)) return false;
    return pod.metadata.annotations?.[REPLACE_FIRST] === "true" || this.hasPatienceFor(pod);
  }

  /** A budget may always open, unless it would for a successor that the function has never started. */
  isHeldByBudget(pod): boolean {
    const { replicas, world, detached } = this.truth;
    if (couldBeEvicted(this.truth, pod)) return false;
    const [budget, second] = budgetsOf(world.cluster.store, pod);
    const opens =
      budget &&
      !second &&
      budget.status.expectedPods > 0 &&
      budget.status.currentHealthy >= budget.status.desiredHealthy;
    const tried = replicas.of(pod).some(({ metadata }) => detached.has(metadata.uid));
    return !(opens && isReady(pod) && !tried && replicas.startsSuccessorFirst(pod) && replicas.isWhole(pod));
  }

  /** Whether anything is outstanding once the pods are gone. */
  holdsHook(): boolean {
    const { truth, action } = this;
    const { world, replicas } = truth;
    const { instanceId: id, startedAt } = action;
    const { name } = world.kubeletOf.get(id).options;
    const detaching = !this.isBroken() && world.kubelets.volumes.attachedTo(name).length > 0;
    const rolling = world.aws.group(action.group).refreshes.some(({ endedAt = truth.now }) => endedAt >= startedAt);
    for (const pod of rolling ? truth.pods.values() : [])
      if (pod.spec.nodeName === name) this.moved.set(workloadOf(pod), pod);
    const isAwaited = (pod) =>
      replicas.controllerOf(pod) && !isPinned(pod) && replicas.awaitsPod(pod, startedAt) && this.hasPatienceFor(pod);
    return detaching || truth.hasStep(id, "pre-terminate") || (rolling && [...this.moved.values()].some(isAwaited));
  }

  private hasPatienceFor(pod) {
    const { truth, action } = this;
    const times = [
      this.heldAt.get("all"),
      this.heldAt.get(pod.metadata.uid),
      truth.replicas.movedAt.get(workloadOf(pod)),
      ...Object.values(truth.lambda.troubleAt),
      ...truth.lambda.crashedAt.map((at) => at + RECOVERY_MS),
    ];
    // Its successor is made only once it has stopped, which its grace period bounds.
    const isStopping = (other) =>
      ownerKindOf(other) === "StatefulSet" &&
      isLeaving(other) &&
      !hasEnded(other) &&
      truth.world.kubeletOf.get(instanceUnder(truth, other))?.alive;
    if (truth.replicas.of(pod).some(isStopping)) return true;
    const since = Math.max(action.startedAt, ...times.filter(Boolean));
    return truth.since(since) < truth.settings.readyTimeout + truth.orders.extendedMs(action);
  }

  private awaitsNode() {
    const { truth, action } = this;
    const { aws } = truth.world;
    const states = aws.instancesOf(action.group).map((machine) => aws.stateOf(machine.id));
    const lacks =
      states.some((state) => state.startsWith("Pending")) ||
      states.filter((state) => state === "InService").length < aws.group(action.group).desired;
    // An instance that is in service may have no node yet, where no launch hook has waited for it.
    const boots = () => aws.instancesOf(action.group, "InService").some(({ id }) => !truth.isUsable(id));

    return (
      (lacks || boots()) &&
      truth.since(action.startedAt) < truth.settings.readyTimeout + truth.orders.grantedMs(action) + MINUTE
    );
  }

  private isBalanced(isKept: boolean) {
    const { truth, action } = this;
    const { plan, targetGroup, cluster } = truth.world;
    // A story may bring load balancers of its own.
    if (!targetGroup) return cluster.store.of(KINDS.services).objects.size > 0;
    // It may have come and gone between two looks.
    const changedAt = truth.targetChangedAt.get(action.instanceId);
    if (changedAt >= action.startedAt) this.balancedAt = Math.max(changedAt, this.balancedAt ?? 0);
    const lingers = truth.since(this.balancedAt) <= (plan.loadBalancer?.kind === "network" ? LINGERS_MS : 0);
    // A drain whose node is kept in service does not see when the target goes.
    if (this.inLoadBalancer(action.instanceId) || (lingers && isKept)) this.balancedAt = truth.now;
    return lingers || this.balancedAt === truth.now;
  }

  private inLoadBalancer(id: string) {
    const { aws, targetGroup } = this.truth.world;
    return (
      targetGroup &&
      (aws.targetState(targetGroup, id) !== "unused" || inRotation(aws.account, targetGroup).includes(id))
    );
  }

  private onlyWaitsForWork({ instanceId, startedAt }: LifecycleAction) {
    const { truth } = this;
    const pods = podsToMove(truth, instanceId, startedAt);
    return (
      pods.length > 0 &&
      this.isWorkable(instanceId) &&
      !this.inLoadBalancer(instanceId) &&
      !truth.hasStep(instanceId, "pre-drain") &&
      pods.every(
        (pod) => !isLeaving(pod) && mayFinish(truth, pod) === "surely" && truth.now < this.timetable.soonest(pod),
      )
    );
  }
}
