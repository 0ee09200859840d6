import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { activeRefresh, launchVersion } from "../../sandbox/aws/groups.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { DRAINER_KEY } from "../wire.ts";
import { isNearLimit, isUp } from "./no-pod-lost.ts";
import { isLeaving, podsToMove } from "./pods.ts";
import { serves } from "./replicas.ts";
import type { Truth } from "./truth.ts";

const INVARIANT = "3 (hooks end in time, and rightly)";

/** The event's way, and the calls that end the hook. */
const PROMPT_MS = 5 * SECOND;
/** A dead holder's Lease runs out, and the next sweep comes. */
const TAKE_OVER_MS = 30 * SECOND + MINUTE;

/** After an outage that has outlasted the deadline, pods are still told to stop, and get this long. */
const LAST_NOTICE_MS = 2 * MINUTE;
/** For a pod that the deadline finds unwarned, on a machine that is about to go. */
const OVERTIME_MS = 30 * SECOND;
/** What a release gives the pods, even just before the deadline. */
const RELEASE_GRACE_MS = 30 * SECOND;
/** No event tells that someone else has ended a drain. It shows when the machine is next looked at. */
const UNTOLD_END_MS = 20 * SECOND;
/** A verdict may be on its way when an outage begins. */
const IN_FLIGHT_MS = 10 * SECOND;
/** From the last look to the call that rests on it. */
const LOOK_MS = SECOND / 10;

export const usableSince = (truth: Truth, id: string) =>
  truth.isUsable(id) ? Math.max(truth.readyChangedAt.get(id), truth.world.aws.machine(id).launchTime) : undefined;

export function hooksEndInTime(truth: Truth) {
  const { world, lambda } = truth;
  const { aws, clock, plan } = world;

  /** How late an answer may be, given what has gone wrong since the action began. */
  const allowance = ({ startedAt }: LifecycleAction) => {
    const troubled = (...services: string[]) => truth.troubleSince(startedAt, ...services);
    const crashes = lambda.crashedAt.filter((time) => time >= startedAt).length;
    const handedOver = plan.invocationSeconds < 200 ? MINUTE : 0;
    const unseen = troubled("events") ? MINUTE : 0;
    const failing = (troubled("autoscaling", "ec2") ? 2 * MINUTE : 0) + (troubled("cluster") ? 2 * MINUTE : 0);
    return PROMPT_MS + unseen + failing + handedOver + crashes * TAKE_OVER_MS;
  };

  /** A drain rightly outlasts its deadline only for an outage or an unwarned pod, and a gate for a refresh's previous batch. */
  const lastMoment = (action: LifecycleAction) => {
    // Where load balancers delay the hook, only its event tells when it opened, and an outage keeps that off the record.
    const isUntold =
      world.groups.get(action.group).deregistrationSeconds && world.outageBeganAt < action.startedAt + MINUTE;
    const untoldMs = isUntold ? Math.max(0, (world.outageEndedAt ?? 0) - action.startedAt) : 0;
    const deadline = truth.deadlineOf(action) + untoldMs;
    if (action.transition !== "launch") {
      const runs = world.kubelets.runs.filter(({ instanceId }) => instanceId === action.instanceId);
      const unwarned =
        runs.some(({ signalledAt }) => signalledAt >= deadline) ||
        podsToMove(truth, action.instanceId, action.startedAt).some((pod) => !isLeaving(pod));
      const isDoomed = truth.settings.onDrainTimeout === "force" || !truth.outlivesAbandon(action);
      const overtime = unwarned && isDoomed ? OVERTIME_MS : 0;
      const releasedAt = truth.isReleased(action.instanceId) ? truth.orders.releasedAt.get(action.instanceId) : 0;
      return Math.max(
        deadline + overtime,
        releasedAt + RELEASE_GRACE_MS,
        world.outage ? truth.now : (world.outageEndedAt ?? 0) + LAST_NOTICE_MS,
      );
    }
    const { group, instanceId, startedAt } = action;
    const drains = aws.actions.filter((other) => other.group === group && other.transition === "terminate");
    if (aws.group(group).refreshes.length === 0) return deadline;
    const leadMs = truth.leadOf(group);
    const earlier: { endedAt?: number; caller?: string }[] = [
      ...drains.filter((drain) => world.isOurs(drain) && drain.startedAt - leadMs < startedAt + 3 * MINUTE),
      ...(leadMs > 0 ? aws.instancesOf(group, "Terminating").map(() => ({})) : []),
    ];
    const changedAt = truth.readyChangedAt.get(instanceId);
    // A kubelet's death shows only after a while.
    const node = world.nodeOf(instanceId);
    const isUnseen = node && isReady(node) && !world.kubeletOf.get(instanceId).alive;
    const failedWhileHeld = changedAt > startedAt && usableSince(truth, instanceId) === undefined && !isUnseen;
    if (failedWhileHeld && earlier.length > 0) return Math.max(deadline, changedAt + truth.settings.readyTimeout);
    const knownOver = ({ endedAt = truth.now, caller = "" }) => endedAt + (caller === DRAINER_KEY ? 0 : UNTOLD_END_MS);
    return Math.max(deadline, ...earlier.map(knownOver));
  };

  const watchDeadline = (action: LifecycleAction) => {
    if (action.endedAt !== undefined) return;
    const late = truth.now - lastMoment(action);
    // `resume` brings a deadline forward.
    const lookInMs = Math.min(allowance(action) - late, plan.commands ? 5 * SECOND : Number.POSITIVE_INFINITY);
    if (lookInMs > 0) return void clock.after(lookInMs, () => watchDeadline(action));
    truth.violated(
      INVARIANT,
      `${action.hook} of ${action.instanceId} is still open ${late / SECOND} s after its deadline`,
    );
  };

  /** By group: the refresh that was last stopped, and the version that it brought. */
  const stops = new Map<string, { refresh: { endedAt?: number }; version: number }>();
  const { onAwsCall } = lambda;
  lambda.onAwsCall = (action, input) => {
    onAwsCall?.(action, input);
    const group = /(Cancel|Rollback)InstanceRefresh/.test(action) && aws.group(input.AutoScalingGroupName);
    if (group && activeRefresh(group)?.status === "InProgress")
      stops.set(group.name, { refresh: activeRefresh(group), version: launchVersion(aws.account, group) });
  };

  /** An instance of the version whose refresh has just been stopped, on which no pod serves. Nobody will miss it. */
  const isSpare = ({ transition, group, instanceId, startedAt }: LifecycleAction) => {
    const { refresh, version } = stops.get(group) ?? {};
    const stopped =
      refresh &&
      (refresh.endedAt ?? truth.now) >= Math.min(startedAt, aws.machine(instanceId).launchTime) &&
      aws.machine(instanceId).templateVersion === version;
    // The call that stops it may be held up.
    const isBeingStopped =
      activeRefresh(aws.group(group)) && truth.troubleSince(truth.now - IN_FLIGHT_MS, "autoscaling");
    const wasServing = (pod) =>
      serves(pod) && truth.replicas.servingSince.get(pod.metadata.uid) < world.callSentAt - LOOK_MS;
    const isIdle = !podsToMove(truth, instanceId, startedAt).some(wasServing);
    const atCapacity = aws.instancesOf(group, "InService").length >= aws.group(group).desired;
    return transition === "launch" && (stopped || isBeingStopped) && atCapacity && isIdle;
  };

  const judgeLaunch = (action: LifecycleAction) => {
    const { instanceId: id, result, startedAt } = action;
    if (aws.machine(id).state !== "running" || world.sabotaged.has(id) || truth.isReleased(id)) return;
    const since = usableSince(truth, id);
    if (
      result === "ABANDON" &&
      !isSpare(action) &&
      truth.since(since) > MINUTE &&
      since !== undefined &&
      !truth.isWarned(id)
    ) {
      truth.violated(
        INVARIANT,
        `ABANDON for the launch of ${id}, whose node has been Ready for ${truth.since(since) / SECOND} s`,
      );
    }
    // A pause or an extension cannot be read in an outage.
    const isBlind = world.outage && truth.since(startedAt) >= truth.timeoutOf(action) - IN_FLIGHT_MS;
    if (
      result === "CONTINUE" &&
      since === undefined &&
      !isBlind &&
      !(isUp(truth, action) && truth.troubleSince(startedAt, "cluster", "ec2", "autoscaling"))
    ) {
      truth.violated(INVARIANT, `CONTINUE for the launch of ${id}, whose node is not ready for work`);
    }
  };

  aws.onAction((action) => {
    if (!world.isOurs(action)) return;
    const { hook, instanceId: id, endedBy, result } = action;
    if (!endedBy) return watchDeadline(action);
    if (endedBy.endsWith("timeout")) return truth.violated(INVARIANT, `${hook} of ${id} ran into its ${endedBy}`);
    if (action.caller !== DRAINER_KEY) return;
    const lost = aws.machine(id).state !== "running" || truth.isWarned(id);
    // Once a pod has been deleted past its budget, the verdict stands, and an empty node has nothing to wait for.
    const isEmpty = world.sabotaged.has(id) || podsToMove(truth, id, action.startedAt).length === 0;
    const isOver = isUp(truth, action) || (truth.deletedIn.has(action) && isEmpty);
    if (result === "ABANDON" && (truth.settings.dryRun || !(isOver || lost || isSpare(action)))) {
      truth.violated(INVARIANT, `ABANDON for ${hook} of ${id} before its deadline`);
    }
    const isBlind =
      world.outage &&
      truth.since(world.outageBeganAt) > IN_FLIGHT_MS &&
      !truth.troubleSince(world.outageBeganAt - IN_FLIGHT_MS, "autoscaling");
    if (
      result === "ABANDON" &&
      action.transition === "terminate" &&
      isBlind &&
      !lost &&
      !isNearLimit(truth, action) &&
      !truth.deletedIn.has(action)
    )
      truth.violated(INVARIANT, `ABANDON for ${hook} of ${id} while the cluster could not be read`);
    if (action.transition === "launch" && action.destination !== "WarmPool" && !truth.settings.dryRun)
      judgeLaunch(action);
  });
}
