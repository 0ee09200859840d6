import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { activeRefresh, launchVersion } from "../../sandbox/aws/groups.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import type { Refresh } from "../../sandbox/aws/refresh.ts";
import { BEHAVIOUR } from "../../sandbox/kubelet.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { usableSince } from "./hooks-end-in-time.ts";
import { isUp } from "./no-pod-lost.ts";
import { instanceUnder, isLeaving, isPinned, podsToMove, workloadOf } from "./pods.ts";
import type { Timetable } from "./timetable.ts";
import type { Truth } from "./truth.ts";

const INVARIANT = "7 (a refresh is stopped only for its own failure)";

/** From the look that a verdict rests on to the call, and the times that are cut to seconds. */
const PROMPT_MS = 3 * SECOND;
const SERVICES = ["cluster", "autoscaling"];

/** A refresh's own failures are those of a drain that began under it, and of launches of the version that it brings. */
export function refreshStopsForCause(truth: Truth, timetable: Timetable) {
  const { world, lambda } = truth;
  const { aws, cluster } = world;
  const { settings, replicas } = truth;
  const firstVersion = new Map<Refresh, number>();
  const failed = new Set<LifecycleAction>();
  const moves: { id?: string; group?: string; drain?: LifecycleAction; workload: string; at: number }[] = [];
  /** By workload: the last moment at which it lacked a replica that could have come. Infinity while it does. */
  const shortUntil = new Map<string, number>();

  const isFailing = (action: LifecycleAction) => {
    const { instanceId: id, transition, destination, startedAt } = action;
    if (truth.deletedIn.has(action) && settings.onDrainTimeout !== "force") return true;
    if (!world.isOurs(action) || !isUp(truth, action)) return false;
    const unsure = truth.isDisturbed(id, truth.now - 2 * MINUTE);
    if (transition === "launch")
      return destination !== "WarmPool" && (unsure || truth.since(usableSince(truth, id) ?? truth.now) < MINUTE);
    const justLeft = world.kubelets.runs.some((run) => run.instanceId === id && truth.since(run.endedAt) < PROMPT_MS);
    return settings.onDrainTimeout !== "force" && (unsure || justLeft || podsToMove(truth, id, startedAt).length > 0);
  };

  /** A refresh that soaks or bakes also fails by a new node that is unwell, or by a moved workload that is unwell there. */
  const hasSickCanary = (refresh: Refresh, group: string) => {
    const { CheckpointPercentages, BakeTime } = refresh.preferences;
    if (!CheckpointPercentages && !BakeTime) return false;
    const isRecent = (time) => truth.since(time) < PROMPT_MS || truth.troubleSince(time - PROMPT_MS, ...SERVICES);
    const isSick = (pod) => {
      const workload = workloadOf(pod);
      const restarts = pod.status.containerStatuses?.some(({ restartCount }) => restartCount > 1);
      return moves.some((move) => move.workload === workload) && (restarts || isRecent(shortUntil.get(workload)));
    };
    return aws
      .instancesOf(group)
      .filter(({ templateVersion }) => templateVersion >= firstVersion.get(refresh))
      .some(({ id }) => isRecent(usableSince(truth, id) ?? truth.now) || podsToMove(truth, id, truth.now).some(isSick));
  };

  const hasFailed = (refresh: Refresh, group: string) => {
    if (hasSickCanary(refresh, group)) return true;
    const during = (time = truth.now) => time >= refresh.startedAt - PROMPT_MS;
    const failures = aws.actions.filter(
      (action) => action.group === group && (action.endedAt === undefined ? isFailing(action) : failed.has(action)),
    );
    if (failures.some(({ transition, startedAt }) => transition === "terminate" && during(startedAt))) return true;

    // A rollback brings the version from before.
    const rollsBackTo = refresh.status === "RollbackInProgress" && launchVersion(aws.account, aws.group(group));
    const isBrought = (version: number) => version >= firstVersion.get(refresh) || version === rollsBackTo;
    const launches = failures.filter(
      ({ transition, instanceId }) => transition === "launch" && isBrought(aws.machine(instanceId).templateVersion),
    );
    if (launches.length >= 2 && launches.some(({ endedAt }) => during(endedAt))) return true;

    return moves.some(({ drain, workload, at, ...move }) => {
      // Any other drain's move counts too, if one of the refresh's own is waiting for that workload.
      const waitsForIt = ({ instanceId, startedAt, ...own }: LifecycleAction) =>
        own.group === group &&
        during(startedAt) &&
        podsToMove(truth, instanceId, startedAt).some((pod) => workloadOf(pod) === workload);
      const isOwn = move.group === group && during(drain?.startedAt ?? at);
      if (!isOwn && !truth.openDrains().some(waitsForIt)) return false;
      const hook = drain ?? (move.id && truth.drainsOf(move.id).at(-1));
      // A verdict stands, though an order comes while its call is being repeated.
      const asOf = [
        truth.now,
        truth.now - (truth.troubleSince(truth.now - 2 * MINUTE, "autoscaling") ? 2 * MINUTE : 0),
      ];
      const deadlines = hook ? asOf.map((time) => timetable.windowOf(hook, time).deadline) : [];
      const hadItsTimeAt = Math.min(at + settings.readyTimeout, ...deadlines);
      return Math.min(truth.now, shortUntil.get(workload)) >= hadItsTimeAt - PROMPT_MS;
    });
  };

  const noteVersion = (name: string) => {
    const refresh = activeRefresh(aws.group(name));
    if (refresh && !firstVersion.has(refresh)) firstVersion.set(refresh, launchVersion(aws.account, aws.group(name)));
  };
  aws.onEvent(({ detail }) => detail.InstanceRefreshId && noteVersion(detail.AutoScalingGroupName as string));

  aws.onAction((action) => {
    if (action.endedAt !== undefined && ((action.result === "ABANDON" && isUp(truth, action)) || isFailing(action)))
      failed.add(action);
  });

  cluster.store.listen(KINDS.pods, ({ object: pod, previous }) => {
    const controller = replicas.controllerOf(pod);
    if (!controller) return;
    const workload = workloadOf(pod);
    // Neither a version of its own that was failing before, nor a pod that can run nowhere else, is the refresh's doing.
    const wasFailing = ({ metadata }) => metadata.annotations?.[BEHAVIOUR.neverReady];
    const pods = replicas.of(pod).filter((each) => !isLeaving(each));
    const short = pods.length < controller.spec.replicas || pods.some((each) => !isReady(each) && !wasFailing(each));
    const before = shortUntil.get(workload) ?? 0;
    shortUntil.set(workload, short ? Number.POSITIVE_INFINITY : Math.min(before, truth.now + replicas.warmUpOf(pod)));

    // A successor counts whoever took its pod away, if one of the refresh's drains has to wait for it.
    if (!previous && !wasFailing(pod) && !isPinned(pod)) moves.push({ workload, at: truth.now });
    const setsOut = previous && !isLeaving(previous) && (isLeaving(pod) || truth.detached.has(pod.metadata.uid));
    if (!setsOut || wasFailing(pod) || isPinned(pod)) return;
    const id = instanceUnder(truth, pod);
    const drain = truth.openDrains().find(({ instanceId }) => instanceId === id);
    // Where the group has a load balancer of its own, the drain begins before the hook.
    if (drain || aws.stateOf(id) === "Terminating")
      moves.push({ id, group: drain?.group ?? aws.machine(id).group, drain, workload, at: truth.now });
  });

  /** The stories use `always` and hours of each day in UTC. */
  const isInWindow = (name: string, time: number) => {
    const { tags } = aws.group(name);
    const window = tags["node-drainer:roll-window"] ?? lambda.deployed.rollWindow;
    if (String(tags["node-drainer:dry-run"] ?? lambda.deployed.dryRun) === "true") return false;
    const [, from, to] = /^(\d\d:\d\d)-(\d\d:\d\d)$/.exec(window) ?? [];
    const at = new Date(time).toISOString().slice(11, 16);
    return window === "always" || (from < to ? from <= at && at < to : from <= at || at < to);
  };
  const hasNewerKubelet = (name: string) =>
    aws.instancesOf(name).some(({ id }) => world.nodeOf(id)?.status.nodeInfo.kubeletVersion > "v1.35");
  /** By group: the place, among its refreshes, of the last one that the function started. */
  const startedByUs = new Map<string, number>();

  const { onAwsCall } = lambda;
  lambda.onAwsCall = (action, input) => {
    onAwsCall?.(action, input);
    if (!/^autoscaling:(Start|Cancel|Rollback)InstanceRefresh$/.test(action)) return;
    const name = input.AutoScalingGroupName;
    const { refreshes } = aws.group(name);
    const refresh = activeRefresh(aws.group(name));
    if (action === "autoscaling:StartInstanceRefresh" && !refresh) {
      startedByUs.set(name, refreshes.length);
      if (!isInWindow(name, truth.now))
        truth.violated(INVARIANT, `A refresh of ${name} was started outside its window`);
    }
    if (action === "autoscaling:StartInstanceRefresh" || !refresh || refresh.status === "Cancelling") return;
    const closes = refreshes[startedByUs.get(name)] === refresh && !isInWindow(name, truth.now + MINUTE);
    if (closes || hasNewerKubelet(name)) return;
    noteVersion(name);
    if (!hasFailed(refresh, name))
      truth.violated(INVARIANT, `The refresh of ${name} was stopped, though nothing that it had begun had failed`);
  };
}
