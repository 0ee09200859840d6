import { HOUR, SECOND } from "../../../src/base/clock.ts";
import { BEHAVIOUR } from "../../sandbox/kubelet.ts";
import { scaled } from "../../sandbox/memory/controllers/manager.ts";
import { budgetsOf } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { wasLost } from "../obstacles.ts";
import { DRAINER_KEY } from "../wire.ts";
import { DRAINER } from "../world.ts";
import { HEARD_WITHIN_MS } from "./orders.ts";
import { instanceUnder, isDetached, isLeaving, workloadOf } from "./pods.ts";
import { ROUNDING_MS, serves } from "./replicas.ts";
import type { Timetable } from "./timetable.ts";
import { isWarmUp, SPOT_NOTICE_MS, type Truth } from "./truth.ts";

const INVARIANT = "8 (a drain is no harder on a workload than its own rolling update)";

/** How old the look may be that an eviction rests on. */
const STALE_VIEW_MS = 12 * SECOND;
const IN_FLIGHT_MS = SECOND / 4;

/** Of one workload. `taken` is by drains and not yet made good; `arrivals` are the times at which that is due. */
type Ledger = {
  taken: number;
  arrivals: number[];
  takenAt?: number;
  grewAt: number[];
  struckAt?: number;
  recoveredAt?: number;
  /** When the cluster last removed one of its pods from a dead node, which lets a successor be made. */
  collectedAt?: number;
};

const sinceLastLaunch = (actions) =>
  actions.slice(actions.findLastIndex(({ transition }) => transition === "launch") + 1);

/** How many of its pods a workload's own rolling update takes at once. */
export function paceOf({ kind, spec: { replicas, strategy, updateStrategy } }): number {
  if (kind === "StatefulSet") return scaled(updateStrategy.rollingUpdate?.maxUnavailable ?? 1, replicas);
  return scaled(strategy?.rollingUpdate?.maxUnavailable ?? "25%", replicas);
}

/** No eviction takes more of a workload than that, or its last pod, while it could have waited for a successor. */
export function workloadsKeepServing(truth: Truth, timetable: Timetable) {
  const { world, settings, replicas, orders } = truth;
  const { aws, cluster } = world;
  if (settings.keepServing === "off") return;
  const ledgers = new Map<string, Ledger>();
  const ledgerOf = (pod) => {
    if (!ledgers.has(workloadOf(pod))) ledgers.set(workloadOf(pod), { taken: 0, arrivals: [], grewAt: [] });
    return ledgers.get(workloadOf(pod));
  };
  const everServed = new Set(replicas.servingSince.keys());
  /** The UIDs of the successors that count as down for good, and no longer as taken. */
  const writtenOff = new Set<string>();
  /** By drain and workload. A drain may wait long for its turn. */
  const firstTakenAt = new Map<string, number>();

  /** The cluster calls the pods of a machine Ready for a while after the function has drained it and let it go, for good. */
  const isKnownGone = (id: string) =>
    truth.drained.has(world.nodeOf(id)?.metadata.uid) &&
    aws.machine(id).state !== "running" &&
    sinceLastLaunch(aws.actionsOf(id)).some(
      ({ endedAt, caller }) => caller === DRAINER_KEY && truth.since(endedAt) > STALE_VIEW_MS,
    );

  const isDead = (id?: string) => !!id && (world.sabotaged.has(id) || aws.machine(id).state !== "running");

  /** Whether the wait has had all of READY_TIMEOUT since the last successor came, pauses apart. */
  const hasWaitedInVain = (pod, action, since: number) => {
    // One that comes while the eviction is on its way is too late.
    const grewAt = ledgerOf(pod).grewAt.findLast((time) => truth.since(time) > IN_FLIGHT_MS) ?? 0;
    const from = Math.max(since - truth.leadOf(action?.group), grewAt);
    const granted = action ? orders.grantedMs(action, truth.now - HEARD_WITHIN_MS, from) : 0;
    return truth.since(from) >= settings.readyTimeout + granted - 2 * ROUNDING_MS;
  };

  /** Its other pods are all there, and all down for good: on a dead node, of a failing version, or long unready. */
  const isAloneForGood = (pod) => {
    // Only a StatefulSet waits for a pod to be gone before it makes another.
    const waits = replicas.controllerOf(pod).kind === "StatefulSet";
    // The successor of a failing version's pod, which may not have been made yet, will fail too.
    const isFailing = ({ metadata }) => metadata.annotations?.[BEHAVIOUR.neverReady];
    const others = replicas.besides(pod).filter((other) => waits || !isLeaving(other) || isFailing(other));
    const isStuck = ({ metadata }) => truth.since(Date.parse(metadata.deletionTimestamp)) > HOUR;
    const isDown = (other) =>
      isLeaving(other)
        ? isStuck(other) || (!waits && isFailing(other))
        : !serves(other) &&
          (world.sabotaged.has(instanceUnder(truth, other)) ||
            isFailing(other) ||
            truth.since(Date.parse(other.metadata.creationTimestamp)) > settings.readyTimeout);
    return (
      others.length > 0 &&
      others.length >= replicas.controllerOf(pod).spec.replicas - 1 &&
      others.every(isDown) &&
      !replicas.startsSuccessorFirst(pod)
    );
  };

  const couldHaveWaited = (pod, lastTakenAt?: number) => {
    const id = instanceUnder(truth, pod);
    const action = truth.openDrains().find(({ instanceId }) => instanceId === id);
    const warnedAt = truth.spotWarnedAt.get(id);
    const since = Math.min(action?.startedAt ?? Infinity, truth.since(warnedAt) < SPOT_NOTICE_MS ? warnedAt : Infinity);
    if (since === Infinity || world.sabotaged.has(id) || truth.now >= timetable.soonest(pod)) return false;
    // The Node of a machine that has ended passes for Ready a while longer, but no successor can start there.
    const hasRoom = replicas.aNodeStays(STALE_VIEW_MS, (other) => aws.machine(other).state === "running");
    if (replicas.isHopeless(pod) || !hasRoom || hasWaitedInVain(pod, action, since)) return false;
    if (truth.mayMissItsTags(id)) return false;
    if (wasLost(world, "pace", since) || timetable.isGraceAtStake(pod) || isAloneForGood(pod)) return false;
    if (ledgerOf(pod).collectedAt > world.callSentAt - IN_FLIGHT_MS) return false;
    // While the function's view of the cluster is held up, it may rest on what was true before.
    const isNews = (time?: number) =>
      truth.since(time) < STALE_VIEW_MS || (time > since && truth.troubleSince(time - STALE_VIEW_MS, "cluster"));
    // Under a budget, drains learn of each other's evictions from a watch alone.
    const isBudgeted = budgetsOf(cluster.store, pod).length > 0;
    if (isBudgeted && truth.since(lastTakenAt) < STALE_VIEW_MS && truth.troubleSince(since, "cluster")) return false;
    if (Math.abs(ledgerOf(pod).recoveredAt - lastTakenAt) < STALE_VIEW_MS && truth.troubleSince(since, "cluster"))
      return false;
    const servingSince = replicas.servingSince.get(pod.metadata.uid);
    return ![
      ledgerOf(pod).struckAt,
      truth.budgetsChangedAt > since ? truth.budgetsChangedAt : undefined,
      servingSince > since ? servingSince : undefined,
    ].some(isNews);
  };

  /** Says what is wrong with taking the pod, and counts it. */
  const take = (pod, controller): string | undefined => {
    const ledger = ledgerOf(pod);
    const { replicas: wanted } = controller.spec;
    const left = replicas
      .besides(pod)
      .filter((other) => replicas.isAvailable(other, ROUNDING_MS) && !isKnownGone(instanceUnder(truth, other)));
    // What an earlier drain took, and could wait for no longer, is a pod that was down before this one.
    const id = instanceUnder(truth, pod);
    const began = truth.drainsOf(id).at(-1)?.startedAt ?? truth.spotWarnedAt.get(id);
    const isGivenUp =
      ledger.struckAt === ledger.takenAt ||
      // It may have had to go before the cluster would put that on record.
      truth.troubleSince(ledger.takenAt - STALE_VIEW_MS, "cluster") ||
      truth.since(ledger.takenAt) >= settings.readyTimeout - ROUNDING_MS;
    if (ledger.takenAt < began && isGivenUp) ledger.taken = 0;
    ledger.takenAt = truth.now;
    const madeGood = ledger.arrivals.filter((at) => at <= truth.now).length;
    ledger.arrivals = ledger.arrivals.filter((at) => at > truth.now);
    // A successor that started first has made good for its pod in advance.
    const ahead = replicas
      .of(pod)
      .filter((each) => isDetached(each) && (!isLeaving(each) || each.metadata.uid === pod.metadata.uid)).length;
    // So is an earlier drain's successor that has had all of READY_TIMEOUT, though other pods have moved since.
    const drain = `${id} ${began} ${workloadOf(pod)}`;
    if (!firstTakenAt.has(drain)) firstTakenAt.set(drain, truth.now);
    const overdue = replicas.besides(pod).filter((other) => {
      const createdAt = Date.parse(other.metadata.creationTimestamp);
      const hadItsTime = createdAt < firstTakenAt.get(drain) && truth.since(createdAt) >= settings.readyTimeout;
      // A dead node keeps the pods that it has been told to stop.
      const makesWay = isLeaving(other) && !isDead(instanceUnder(truth, other));
      return hadItsTime && !makesWay && !everServed.has(other.metadata.uid);
    });
    const newlyOverdue = overdue.filter(({ metadata }) => !writtenOff.has(metadata.uid));
    for (const { metadata } of newlyOverdue) writtenOff.add(metadata.uid);
    const outstanding = ledger.taken - madeGood;
    const givenUp = Math.min(newlyOverdue.length, Math.max(0, outstanding));
    const owed = Math.max(0, wanted - left.length - Math.min(overdue.length, Math.max(0, outstanding)));
    ledger.taken = Math.min(Math.max(-ahead, outstanding - givenUp) + 1, owed);
    const least = replicas.startsSuccessorFirst(pod) ? 0 : 1;
    if (left.length === 0 && wanted > least) return "the last one that served";
    const allowed = budgetsOf(cluster.store, pod).length > 0 ? Infinity : Math.max(least, paceOf(controller));
    return ledger.taken > allowed
      ? `number ${ledger.taken} at once, where its rolling update takes ${allowed}`
      : undefined;
  };

  cluster.store.listen(KINDS.pods, ({ type, object, previous: pod, cause }) => {
    const isGoing = type === "DELETED" || (isLeaving(object) && pod && !isLeaving(pod));
    if (isGoing && cause?.user !== DRAINER && isDead(instanceUnder(truth, object)))
      ledgerOf(object).collectedAt = truth.now;
    const servesNow = type !== "DELETED" && serves(object);
    if (servesNow === serves(pod)) return;
    const ledger = ledgerOf(object);
    const { name, uid } = object.metadata;
    if (servesNow) {
      ledger.arrivals.push(truth.now + replicas.warmUpOf(object) - ROUNDING_MS);
      // Whether one that recovers makes good for a pod depends on which of the two the function saw first.
      if (everServed.has(uid)) ledger.recoveredAt = truth.now;
      else ledger.grewAt.push(truth.now);
      return void everServed.add(uid);
    }
    const controller = replicas.controllerOf(pod);
    // What `release` takes is a person's doing.
    if (cause?.user !== DRAINER || !isLeaving(object) || truth.isReleased(instanceUnder(truth, pod))) {
      ledger.struckAt = truth.now;
      return;
    }
    if (!controller || !replicas.isAvailable(pod, -ROUNDING_MS) || world.sabotaged.has(instanceUnder(truth, pod)))
      return;
    const { takenAt } = ledger;
    const fault = take(pod, controller);
    // A warm-up waits for nothing and tells no drain, so it matters not which of two evictions at once arrives first.
    const isWarming = aws.actionsOf(instanceUnder(truth, pod)).some((each) => isWarmUp(each) && !each.endedAt);
    if (isWarming || (fault && !couldHaveWaited(pod, takenAt))) ledger.struckAt = truth.now;
    else if (fault)
      truth.violated(
        INVARIANT,
        `Pod ${name} of a ${controller.kind} was evicted as ${fault}, though it could have waited`,
      );
  });
}
