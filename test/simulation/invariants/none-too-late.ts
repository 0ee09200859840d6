import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { budgetsOf, isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { wasLost } from "../obstacles.ts";
import { DRAINER_KEY } from "../wire.ts";
import { type Delay, followDelays } from "./delays.ts";
import { couldBeEvicted, isDaemonOrMirror, isLeaving, mayHaveReturned, podsToMove, realTimesOf } from "./pods.ts";
import type { Timetable } from "./timetable.ts";
import { SPOT_NOTICE_MS, type Truth } from "./truth.ts";

const INVARIANT = "5 (no pod leaves too late)";

/** A pod may be held this long past its latest start: by the calls, and by a gap between short invocations. */
const PROMPT_MS = 3 * SECOND;
const HAND_OVER_MS = 15 * SECOND;

/** No ABANDON, and no death without a signal, where the budgets would have let the pods go in time. */
export function noPodLeavesLate(truth: Truth, timetable: Timetable) {
  const { world, lambda } = truth;
  const { aws, cluster, kubelets, plan } = world;
  if (lambda.settings.dryRun) return;
  const delaysOf = new Map<LifecycleAction, Delay[]>();
  const slackMs = PROMPT_MS + (plan.invocationSeconds < 200 ? HAND_OVER_MS : 0);

  /** Whether the budget has room, or is about to have some as a pod moves. */
  const letsGo = (pod) => {
    if (couldBeEvicted(truth, pod)) return true;
    const peers = cluster.store.all(KINDS.pods, ({ metadata }) => metadata.namespace === pod.metadata.namespace);
    const isStuck = (peer) =>
      !isLeaving(peer) && !isReady(peer) && (!peer.spec.nodeName || peer.status.phase !== "Pending");
    return !peers.some(isStuck) && peers.some((peer) => isLeaving(peer) || !isReady(peer));
  };

  /** How much more time one workload needed: for the last of its pods to get its signal, or else to stop. */
  const stillNeeded = (pods) => {
    const { moveMs, stopMs } = realTimesOf(truth, pods[0]);
    const waiting = pods.filter((pod) => !isLeaving(pod));
    if (waiting.length === 0) {
      const signalled = kubelets.runs.filter(({ uid }) => pods.some(({ metadata }) => metadata.uid === uid));
      return Math.max(0, ...signalled.map(({ signalledAt }) => stopMs - truth.since(signalledAt ?? truth.now)));
    }
    if (!letsGo(waiting[0])) return Number.POSITIVE_INFINITY;
    return budgetsOf(cluster.store, waiting[0]).length > 0 ? waiting.length * moveMs : 0;
  };

  const judgeAbandon = (action: LifecycleAction) => {
    const { instanceId: id, startedAt } = action;
    if (world.sabotaged.has(id) || !world.nodeOf(id) || truth.spotWarnedAt.has(id)) return;
    const left = podsToMove(truth, id, startedAt).filter(({ status }) => status.phase === "Running");
    // A drain that was seen late has a later deadline, so the times count back from its end.
    const { since, deadline } = timetable.windowOf(action);
    const window = { since: truth.now - (deadline - since), deadline: truth.now };
    for (const namespace of new Set(left.map(({ metadata }) => metadata.namespace))) {
      const own = ({ metadata }) => metadata.namespace === namespace;
      const lostMs = delaysOf
        .get(action)
        .filter(({ pod }) => own(pod))
        .reduce((total, { pod, from, to, followers, held }) => {
          const freeFrom = held ? Math.max(from, timetable.latest(pod, followers, window)) : from;
          return total + Math.max(0, to - freeFrom);
        }, 0);
      const pods = left.filter(own);
      if (lostMs <= stillNeeded(pods) + slackMs) continue;
      const { name } = (pods.find((pod) => !isLeaving(pod)) ?? pods[0]).metadata;
      const lost = `${Math.round(lostMs / SECOND)} s were lost in which no budget held its workload`;
      return truth.violated(INVARIANT, `ABANDON for ${id} with pod ${name} left, though ${lost}`);
    }
  };

  aws.onAction((action) => {
    if (action.transition !== "terminate" || !world.isOurs(action) || lambda.settings.onDrainTimeout === "force")
      return;
    if (action.endedAt === undefined) delaysOf.set(action, followDelays(truth, timetable, action));
    else if (action.caller === DRAINER_KEY && action.result === "ABANDON") judgeAbandon(action);
  });

  kubelets.onRun(({ uid, name, instanceId: id, end, signalledAt }) => {
    const warnedAt = truth.spotWarnedAt.get(id);
    if (end !== "cut-off" || signalledAt || truth.since(warnedAt) !== SPOT_NOTICE_MS || !world.belongsHere(id)) return;
    const pod = truth.pods.get(uid);
    // Until the warning is on the node, nothing else knows of it. Late in the two minutes, no sweep is left.
    const lethalCrash = lambda.crashedAt.some(
      (time) => time >= warnedAt && (time < warnedAt + 2 * SECOND || time > warnedAt + MINUTE / 3),
    );
    if (isDaemonOrMirror(pod) || mayHaveReturned(truth, pod, warnedAt) || lethalCrash) return;
    if (!truth.isDisturbed(id, warnedAt) && !wasLost(world, "signals", warnedAt))
      truth.violated(INVARIANT, `Spot took ${id} before pod ${name} got its signal`);
  });
}
