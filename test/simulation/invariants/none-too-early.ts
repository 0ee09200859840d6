import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { REPLACE_FIRST } from "../workloads.ts";
import { DRAINER } from "../world.ts";
import {
  goesAfterOthers,
  instanceUnder,
  isDaemonOrMirror,
  isDaemonTarget,
  isLeaving,
  mayFinish,
  tierOf,
} from "./pods.ts";
import type { Timetable } from "./timetable.ts";
import type { Truth } from "./truth.ts";

const INVARIANT = "6 (no pod leaves too early)";

/** No budget and no hold gives way for a pod before the timetable needs it to. */
export function noPodLeavesEarly(truth: Truth, timetable: Timetable) {
  const { world, settings } = truth;
  const { aws, cluster } = world;
  /** The pods that went before their latest start, which takes a turn. By UID. */
  const wentInTurn = new Set<string>();
  const launchingAtStart = new Map<LifecycleAction, string[]>();

  const stoppingOn = (id: string) =>
    world.sabotaged.has(id)
      ? []
      : world.kubeletOf
          .get(id)
          .running()
          .filter(({ signalledAt }) => signalledAt);

  const workToFinish = (pod, { instanceId: id }: LifecycleAction) => {
    const silent =
      world.sabotaged.has(id) ||
      !world.nodeOf(id) ||
      (!isReady(world.nodeOf(id)) && pod.status.phase === "Pending") ||
      pod.status.conditions?.some(({ type, status }) => type === "Ready" && status === "False");
    const optedIn = pod.metadata.annotations?.[REPLACE_FIRST] === "true" && truth.detached.has(pod.metadata.uid);
    return !silent && !optedIn && mayFinish(truth, pod) === "surely" && "it asked to finish";
  };

  const turn = (_, action: LifecycleAction) => {
    const busy = truth
      .openDrains()
      .filter((other) => other !== action && stoppingOn(other.instanceId).some(({ uid }) => wentInTurn.has(uid)));
    return (
      busy.length >= settings.maxConcurrentDrains &&
      `it was the turn of ${busy.map(({ instanceId }) => instanceId).join(" and ")}`
    );
  };

  const replacement = (pod, action: LifecycleAction) => {
    const { instanceId: id, startedAt } = action;
    // A drain that has once begun does not stop for a launch.
    const isFirst = truth.drainsOf(id).length === 1 && truth.leadOf(action.group) === 0;
    const fresh = isFirst && truth.boundAt.get(pod.metadata.uid) < startedAt;
    if (!fresh || !isReady(pod) || truth.since(startedAt) > settings.readyTimeout - 2 * SECOND) return false;
    if (truth.isDisturbed(id, startedAt - MINUTE)) return false;
    const booting = launchingAtStart
      .get(action)
      .find(
        (other) =>
          aws.stateOf(other)?.startsWith("Pending") &&
          ["pending", "running"].includes(aws.machine(other).state) &&
          !world.kubeletOf.get(other)?.ready &&
          !(world.nodeOf(other) && isReady(world.nodeOf(other))) &&
          !world.sabotaged.has(other) &&
          !truth.isWarned(other),
      );
    return booting && `replacement ${booting} was still booting`;
  };

  const tier = (pod, { instanceId: id }: LifecycleAction) => {
    if (!goesAfterOthers(pod) || !isReady(pod) || truth.isDisturbed(id, truth.now - MINUTE)) return false;
    const ahead = stoppingOn(id).find(({ uid, signalledAt }) => {
      const other = truth.pods.get(uid);
      return tierOf(other) === 0 && !isDaemonOrMirror(other) && truth.since(signalledAt) > SECOND;
    });
    return ahead && `pod ${ahead.name} of an earlier tier was still shutting down`;
  };

  aws.onAction((action) => {
    if (action.endedAt !== undefined || action.transition !== "terminate") return;
    const launching = aws.instancesOf(action.group).filter(({ id }) => aws.stateOf(id).startsWith("Pending"));
    launchingAtStart.set(
      action,
      launching.map(({ id }) => id),
    );
  });

  cluster.store.listen(KINDS.pods, ({ object, previous: pod, cause }) => {
    if (cause?.user !== DRAINER || !isLeaving(object) || isLeaving(pod) || isDaemonTarget(world, pod)) return;
    const { name, uid } = pod.metadata;
    // no-pod-lost.ts judges a deletion in a warm-up.
    if (aws.stateOf(instanceUnder(truth, pod))?.startsWith("Warmed:Pending")) return;
    const earlyMs = timetable.soonest(pod) - truth.now;
    const early = `${Math.round(earlyMs / SECOND)} s before it had to go`;
    if (cause.verb === "delete" && earlyMs > 0)
      return truth.violated(INVARIANT, `Pod ${name} was deleted past its budget ${early}`);

    const id = instanceUnder(truth, pod);
    const action = truth.openDrains().find(({ instanceId }) => instanceId === id);
    if (!action || truth.isWarned(id) || truth.isReleased(id) || truth.mayStillBeMoved(action)) return;
    if (earlyMs > 0) {
      wentInTurn.add(uid);
      const hold = [workToFinish, turn, replacement, tier].map((holds) => holds(pod, action)).find(Boolean);
      if (hold) truth.violated(INVARIANT, `Pod ${name} was evicted ${early}, though ${hold}`);
    } else if (truth.needsTurn(action) && turn(pod, action)) {
      truth.violated(INVARIANT, `Pod ${name} was evicted from a retained group, though ${turn(pod, action)}`);
    }
  });
}
