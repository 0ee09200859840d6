import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { budgetsOf, isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { DRAINER_KEY } from "../wire.ts";
import {
  asksToFinish,
  couldBeEvicted,
  goesAfterOthers,
  instanceUnder,
  isLeaving,
  isReplica,
  podsToMove,
} from "./pods.ts";
import type { Timetable } from "./timetable.ts";
import type { Truth } from "./truth.ts";

/** After a fault or a crash, the function may be away or backing off for this long. */
const RECOVERY_MS = 100 * SECOND;
/** How long it may take to begin a drain, or to notice that a hold has lost its reason. */
const NOTICE_MS = 35 * SECOND;
/** A drain that someone else has ended keeps its turn until a heartbeat or a sweep finds that out. */
const TURN_LINGERS_MS = 3 * MINUTE;

/** A time throughout which the cluster would have let a pod go, and it was not asked to. */
export interface Delay {
  pod;
  from: number;
  to: number;
  /** How many must, at the least, go after it in a row. */
  followers: number;
  /** The function may have had a reason to hold it, until its latest start. */
  held: boolean;
}

/** Looks at a drain until it ends, and adds each delay to the list that it returns. */
export function followDelays(truth: Truth, timetable: Timetable, action: LifecycleAction): Delay[] {
  const { world, lambda } = truth;
  const { aws, cluster, clock } = world;
  const { settings } = lambda;
  const { instanceId: id, startedAt } = action;
  const { deadline } = timetable.windowOf(action);
  const everyMs = Math.min(10 * SECOND, Math.max(SECOND, (deadline - startedAt) / 120));
  const delays: Delay[] = [];
  /** By pod UID: when it last had a reason to be held. */
  const heldAt = new Map<string, number>();
  let replacing = false;
  let lastStates = new Set<string>();

  const isWorkable = (instanceId: string, quietSince: number) =>
    !truth.isDisturbed(instanceId, quietSince) &&
    isReady(world.nodeOf(instanceId)) &&
    !truth.spotWarnedAt.has(instanceId) &&
    !lambda.crashedAt.some((time) => time >= quietSince);
  const inLoadBalancer = (instanceId: string) =>
    world.targetGroup && aws.targetState(world.targetGroup, instanceId) !== "unused";

  const onlyWaitsForWork = ({ instanceId, startedAt: began }: LifecycleAction) => {
    const pods = podsToMove(truth, instanceId, began);
    return (
      pods.length > 0 &&
      isWorkable(instanceId, truth.now - RECOVERY_MS) &&
      !inLoadBalancer(instanceId) &&
      pods.every((pod) => !isLeaving(pod) && asksToFinish(truth, pod) && truth.now < timetable.soonest(pod))
    );
  };

  const turnsAreTaken = () => {
    if (!settings.maxConcurrentDrains) return false;
    const holders = aws.actions.filter((other) => {
      if (other === action || other.transition !== "terminate" || !world.isOurs(other)) return false;
      if (other.endedAt === undefined) return !onlyWaitsForWork(other);
      return truth.since(other.endedAt) < (other.caller === DRAINER_KEY ? everyMs : TURN_LINGERS_MS);
    });
    return holders.length >= settings.maxConcurrentDrains;
  };

  const mayAwaitReplacement = () => {
    const states = aws.instancesOf(action.group).map((machine) => aws.stateOf(machine.id));
    replacing ||=
      states.some((state) => state.startsWith("Pending")) ||
      states.filter((state) => state === "InService").length < aws.group(action.group).desired;
    return replacing && truth.since(startedAt) < settings.readyTimeout + MINUTE;
  };

  const isLastServing = (pod) =>
    isReplica(pod) &&
    !cluster.store.all(KINDS.pods).some((other) => {
      if (other.metadata.namespace !== pod.metadata.namespace || !isReady(other) || isLeaving(other)) return false;
      const node = world.nodeOf(instanceUnder(truth, other));
      return node && !node.spec.unschedulable && !truth.isGoing(instanceUnder(truth, other));
    });

  /** The drains that share this one's deadline, so that the first of their pods is due when ours would be. */
  const abreast = () =>
    truth.needsTurn(action) || !isWorkable(id, startedAt)
      ? [action]
      : truth
          .openDrains()
          .filter((other) => other.group === action.group && Math.abs(other.startedAt - startedAt) < SECOND)
          .filter(({ instanceId }) => isWorkable(instanceId, startedAt));

  const leastFollowers = (pod, [budget]) => {
    if (!budget || !isReady(pod)) return 0;
    const queue = abreast()
      .flatMap((drain) => podsToMove(truth, drain.instanceId, drain.startedAt))
      .filter((other) => other.metadata.namespace === pod.metadata.namespace && isReady(other) && !isLeaving(other));
    const { expectedPods, desiredHealthy, disruptionsAllowed } = budget.status;
    return Math.ceil(queue.length / Math.max(1, disruptionsAllowed, expectedPods - desiredHealthy)) - 1;
  };

  const look = () => {
    if (action.endedAt !== undefined) return;
    clock.after(everyMs, look);
    const earlierStates = lastStates;
    lastStates = new Set();
    const queued = turnsAreTaken();
    const allHeld = [queued, mayAwaitReplacement(), inLoadBalancer(id), truth.hasStep(id, "pre-drain")].some(Boolean);
    const paused = truth.orders.pausedSince(action.group) !== undefined;
    if (paused || !isWorkable(id, truth.now - RECOVERY_MS)) return heldAt.clear();
    const counted = new Set<string>();
    for (const pod of podsToMove(truth, id, startedAt)) {
      const { uid, namespace, resourceVersion } = pod.metadata;
      if (isLeaving(pod)) continue;
      if (!heldAt.has(uid) || allHeld || goesAfterOthers(pod) || asksToFinish(truth, pod) || isLastServing(pod))
        heldAt.set(uid, truth.now);
      if ((queued && truth.needsTurn(action)) || !couldBeEvicted(truth, pod)) continue;
      // The same versions at two looks show that the way was free all the time between them.
      const budgets = budgetsOf(cluster.store, pod);
      const state = [resourceVersion, ...budgets.map(({ metadata }) => metadata.resourceVersion)].join();
      lastStates.add(state);
      if (!earlierStates.has(state) || counted.has(namespace)) continue;
      counted.add(namespace);
      const held = truth.since(heldAt.get(uid)) < NOTICE_MS + everyMs;
      delays.push({ pod, from: truth.now - everyMs, to: truth.now, followers: leastFollowers(pod, budgets), held });
    }
  };
  clock.after(0, look);
  return delays;
}
