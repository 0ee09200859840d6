import { HOUR, SECOND } from "../base/clock.ts";
import type { Settings } from "../config/settings.ts";
import type { Targets } from "../model/load-balancer.ts";
import { deletedAt, hasEnded, type PodView } from "../model/pod.ts";
import { type Controller, holdsSuccessorBack, titleOf, type Workload } from "../model/workload.ts";
import { sparesNone } from "../policy/budgets.ts";
import { type Backends, takesTraffic } from "../policy/last-target.ts";
import { CLAIM_MS, claimsOf, type Taking } from "../state/pace-record.ts";
import { isRefusedFor, type Prospects, type Successor, successorOf, wishOf } from "./successor.ts";

/** kube-proxy writes its rules once a second at most, so a pod that has only just got Ready may have no traffic yet. */
const SETTLE_MS = 2 * SECOND;
/** A pod that is still there so long after its grace period is not about to go. */
const STUCK_AFTER_MS = HOUR;
/** Longer than what is known of a node may be out of date. */
const RECOVERS_MS = 40 * SECOND;
/** A controller has answered the loss of a pod by then. */
const REACTS_MS = 5 * SECOND;
/** A pod's times are cut to seconds, and the cluster's clock is not AWS's. */
const SKEW_MS = 2 * SECOND;

/** One whose targets are pods, by their addresses. */
export interface TargetGroup {
  title: string;
  backends: readonly Backends[];
  targets: Targets;
}

/** All that is known of one workload, as one node's drain sees it. */
export interface Observed extends Prospects {
  now: number;
  readyTimeout: number;
  node: string;
  /** In the whole cluster. */
  pods: readonly PodView[];
  /** The nodes that are being drained, this one included, and since when the first of them has been. */
  leaving: ReadonlySet<string>;
  since: number;
  /** The others among them that may well stay. */
  tentative?: ReadonlySet<string>;
  /** The others that will not, and are past all that keeps a node in service. */
  emptying?: ReadonlySet<string>;
  /** When this one's drain began. */
  began: number;
  /** Those of them whose time is up before a successor could serve, and before this node's. */
  hurried: ReadonlySet<string>;
  /** Nodes that are gone or broken, whatever their pods report. */
  unsound: ReadonlySet<string>;
  /** The UIDs of the pods here that have been asked to go. */
  going: ReadonlySet<string>;
  taking?: Taking;
  /** Stands in for the record, which may run out or never be made: how it stood when this drain last looked. */
  earlier?: Pick<Standing, "before" | "since" | "pods" | "lostPodAt">;
  targetGroups?: readonly TargetGroup[];
}

/** How a workload stands. The drain, the roll-out and `plan` all go by this. */
export interface Standing {
  workload: Workload;
  title: string;
  controller?: Controller;
  wanted: number;
  /** All its pods that run or are to run, and those of them on this node that are Ready and not on their way out. */
  pods: PodView[];
  here: PodView[];
  /** Available, on a sound machine, and not taken by any drain. */
  serving: PodView[];
  /** How many served before drains took any, and when that was. */
  before: number;
  since: number;
  /** When this drain last saw that a pod had gone. */
  lostPodAt: number;
  /** By drains, on any node, and not yet made good. */
  taken: number;
  /** How many may be taken at once: what its own rolling update would. */
  allowance: number;
  /** More, right now. */
  mayTake: number;
  /** By UID: since when a drain may evict the pod. */
  claims: ReadonlyMap<string, number>;
  /** How many served is not on record, or soon will not be. */
  lapses: boolean;
  /** No race between drains can take too many: a PodDisruptionBudget sees to that, or there are plenty. */
  guarded: boolean;
  /** It has so many to spare that its pods on other nodes were not even listed. */
  ample?: boolean;
  successor: Successor;
  /** Its annotation asks for the successor first, however long that takes. */
  insists: boolean;
  /** Created since then, and not serving yet. */
  coming: PodView[];
  localDisk: boolean;
  /** What waiting would be for: a pod on its way, one that must stop first, or one that its controller has yet to make. */
  awaits?: "pod" | "shutdown" | "controller";
  /** Its pods on leaving nodes. */
  leaving: PodView[];
  /** How many of those must go: not those of a node that may well stay. */
  toGo: number;
  /** Falls with each step: when one of those goes, and when a successor first gets Ready. */
  stepsLeft: number;
  /** When a drain last took a pod, if the record still shows it. One that came and went unseen leaves no other trace. */
  steppedAt: number;
  /** Those that are shutting down there. */
  stopping: PodView[];
  /** How many are shutting down for some other reason, and keep their successors from being made. */
  stuckElsewhere: number;
  /** The title of a target group in which its pods must be healthy too. */
  checkedBy?: string;
  /** When a pod that is Ready will count as serving. */
  changesAt: number;
}

const isLive = (pod: PodView): boolean => !pod.graceEndsAt && !hasEnded(pod);
/** A kubelet first reports a pod as not Ready when it takes it on. */
const hasBeenReady = ({ readyChangedAt, startedAt = readyChangedAt }: PodView): boolean =>
  readyChangedAt > startedAt + SKEW_MS;
/** A pod that has run and never got Ready would do no better on another node. */
const mayStartElsewhere = (pod: PodView): boolean => hasBeenReady(pod) || pod.phase === "Pending";
const isStarting = (pod: PodView): boolean => !pod.ready && !hasBeenReady(pod);

/** The second is for the time that the cluster has cut off. */
export const availableAt = ({ readyChangedAt }: PodView, controller: Controller | undefined): number =>
  readyChangedAt + SECOND + Math.max(SETTLE_MS, controller?.minReadyMs ?? 0);

/** One that has only just got Ready on an unsound node is a sign that the node is coming back. */
const isComingBack = (pod: PodView, { unsound, now }: Observed): boolean =>
  unsound.has(pod.node ?? "") && isLive(pod) && pod.ready && now < pod.readyChangedAt + RECOVERS_MS;

/** A pod elsewhere counts as not Ready until its targets are healthy, as it would under a readiness gate. */
function gated(pod: PodView, { node, targetGroups = [] }: Observed): PodView {
  const isOpen = ({ backends, targets }: TargetGroup): boolean =>
    !takesTraffic(pod, backends) || targets.get(pod.ip ?? "") === "healthy";
  return pod.node === node || targetGroups.every(isOpen) ? pod : { ...pod, ready: false };
}

export const checkedBy = (pods: readonly PodView[], groups: readonly TargetGroup[] = []): string | undefined =>
  groups.find(({ backends }) => pods.some((pod) => takesTraffic(pod, backends)))?.title;

export function rollingAllowance({ kind }: Workload, controller: Controller | undefined, wanted: number): number {
  return controller?.maxUnavailable ?? (kind === "StatefulSet" ? 1 : Math.ceil(wanted / 4));
}

function allowanceOf(seen: Observed, wanted: number, successor: Successor, released: number): number {
  const first = successor.starts === "first";
  if (seen.budgets.length === 0)
    return Math.max(first ? 0 : 1, rollingAllowance(seen.workload, seen.controller, wanted));
  // The API server holds us to the budget. Only one that never opens calls for something else.
  const neverOpens = seen.budgets.some(
    (budget) => budget.expectedPods > 0 && sparesNone(budget) && budget.currentHealthy >= budget.desiredHealthy,
  );
  if (first && (neverOpens || released > 0)) return 0;
  // It goes by Ready, though, and knows nothing of targets.
  const spare = seen.budgets.map(({ expectedPods, desiredHealthy }) => expectedPods - desiredHealthy);
  return checkedBy(seen.pods, seen.targetGroups) ? Math.max(1, Math.min(...spare)) : Number.POSITIVE_INFINITY;
}

/** Where no drain has put it on record: those that serve, and those that the drains under way can be seen to have moved. */
function servedBefore(seen: Observed, ready: readonly PodView[], unready: readonly PodView[]): number {
  const { pods, leaving, since, controller } = seen;
  const onLeaving = pods.filter(({ node = "" }) => leaving.has(node));
  const revisions = new Set(onLeaving.map(({ owner }) => owner?.name));
  const successors = unready.filter(({ owner }) => revisions.has(owner?.name));
  // A ReplicaSet has long made up for a pod that was told to stop before.
  const stopping = onLeaving.filter((pod) => holdsSuccessorBack(pod) || deletedAt(pod) >= since - SKEW_MS);
  // An operator may or may not wait for a pod to be gone before it makes another.
  const firstSignal = Math.min(...stopping.map(deletedAt));
  const madeUp = controller ? 0 : ready.filter(({ createdAt }) => createdAt >= firstSignal).length;
  const down = pods.filter(
    (pod) => isLive(pod) && !pod.ready && !unready.includes(pod) && revisions.has(pod.owner?.name),
  );
  // Until its successor serves, a released pod stands in for it. An earlier drain of the node may have started that.
  const arrived = ready.filter(({ createdAt, released }) => !released && createdAt >= since - SKEW_MS);
  const standIns = Math.max(0, ready.filter(({ released }) => released).length - arrived.length);
  const most = (controller?.wanted ?? Number.POSITIVE_INFINITY) - Math.max(0, down.length - standIns);
  return Math.min(most, ready.length + Math.max(stopping.length - madeUp, successors.length));
}

type Outlook = Record<"coming" | "unready" | "taken", PodView[]> & { missing: number; lostPodAt: number };

function awaited(seen: Observed, on: Outlook): Standing["awaits"] {
  const { pods, now, readyTimeout, node, unsound } = seen;
  const revisions = new Set(pods.filter((pod) => pod.node === node).map(({ owner }) => owner?.name));
  // A pod from before the drains may still be starting, unless it has had its time or is of a version that never served.
  const mayRecover = (pod: PodView): boolean => !pod.failing && revisions.has(pod.owner?.name);
  const isMoved = (pod: PodView): boolean => pod.node === node || !!seen.emptying?.has(pod.node ?? "");
  const mayYetStart = (pod: PodView): boolean =>
    mayRecover(pod) &&
    (now < (pod.startedAt ?? pod.createdAt) + readyTimeout || (isMoved(pod) && mayStartElsewhere(pod)));
  // One that is starting on a drained node, or has served, goes first, and then starts elsewhere.
  const unready = [...on.unready, ...pods.filter((pod) => pod.node === node && isLive(pod) && !pod.ready)];

  const inTheWay = on.missing > 0 ? pods.filter(holdsSuccessorBack) : [];
  const isStopping = (pod: PodView): boolean =>
    now < (pod.graceEndsAt ?? 0) && !hasEnded(pod) && !unsound.has(pod.node ?? "");
  if (inTheWay.some(isStopping)) return "shutdown";
  // Of an operator it is not known that it waits for the record of a pod that has ended.
  const mayYetGo = (pod: PodView): boolean =>
    now < (pod.graceEndsAt ?? 0) + STUCK_AFTER_MS && (!!seen.controller || !hasEnded(pod));
  if (inTheWay.some(mayYetGo)) return "pod";
  if (on.coming.length + on.taken.length > 0 || unready.some(mayYetStart)) return "pod";
  if (pods.some((pod) => isComingBack(pod, seen))) return "pod";
  // A pod that is down may be the very one that is missing, or the one behind which a StatefulSet creates none.
  if (on.missing > 0 && seen.controller && unready.some(mayRecover)) return "pod";
  // Where nothing tells how many it wants, a pod that has only just gone, or been told to, is about to be made up for.
  const isOwed = !seen.controller && [on.lostPodAt, ...pods.map(deletedAt)].some((at) => now < at + REACTS_MS);
  return on.missing > 0 || isOwed ? "controller" : undefined;
}

export function standingOf(seen: Observed): Standing {
  const { workload, controller, now, node, taking, earlier, going } = seen;
  const since = taking ? Date.parse(taking.since) : Math.min(seen.since, earlier?.since ?? now);
  const claims = claimsOf(taking, now);
  const pods = seen.pods.filter(isLive).map((pod) => gated(pod, seen));
  const ready = pods.filter((pod) => pod.ready && !seen.unsound.has(pod.node ?? ""));
  const isOnLeaving = (pod: PodView): boolean => seen.leaving.has(pod.node ?? "");
  const isTaken = ({ uid, node = "" }: PodView): boolean => claims.has(uid) || going.has(uid) || seen.hurried.has(node);
  // A successor can land here before the cordon, in the very second in which another drain began.
  const wasHere = (pod: PodView): boolean =>
    pod.node === node && pod.createdAt <= since - (taking ? SKEW_MS : 0) && pod.readyChangedAt <= seen.began;
  const servesAt = (pod: PodView): number => (wasHere(pod) ? 0 : availableAt(pod, controller));
  const settling = ready.filter((pod) => !isTaken(pod) && now < servesAt(pod));
  const serving = ready.filter((pod) => !isTaken(pod) && now >= servesAt(pod));
  const unready = pods.filter((pod) => !pod.ready && pod.node !== node);
  // The successor of an earlier drain's pod has had its time.
  const newSince = Math.max(since, Math.min(seen.began, now - seen.readyTimeout)) - SKEW_MS;
  const isNew = ({ ready, createdAt }: PodView): boolean => !ready && createdAt >= newSince;
  const fresh = unready.filter(isNew);
  const released = pods.filter((pod) => pod.released).length;
  // Pods that were down before, or have failed by themselves since, take nothing from the allowance.
  const failed = pods.filter(
    (pod) => !pod.ready && !isNew(pod) && Math.max(pod.readyChangedAt, pod.createdAt + SKEW_MS) >= since,
  );

  // The drain of an unsound node counts its own pods as serving, so the record must too.
  const served = pods.filter((pod) => pod.ready);
  // Where no controller tells the size, only this count shows a missing pod, and one that has failed would hide it.
  const guessed = (): number =>
    Math.max(earlier?.before ?? 0, servedBefore(seen, served, pods.filter(isNew)) + (controller ? 0 : failed.length));
  const recorded = Math.max(taking?.before ?? guessed(), served.length - released);
  const wanted = controller?.wanted ?? Math.max(recorded, pods.filter((pod) => !isTaken(pod)).length);
  const before = Math.min(recorded, wanted);
  const here = pods.filter((pod) => pod.ready && pod.node === node && !going.has(pod.uid));
  const servesElsewhere = !ready.every(isOnLeaving);
  const successor = successorOf(seen, { here, coming: fresh, servesElsewhere });
  // A successor that its predecessor keeps out of the zone is not on its way.
  const keptOut = (pod: PodView): boolean => released > 0 && pod.apartByZone && isRefusedFor("antiAffinity", pod);
  const back = pods.filter((pod) => pod.node !== node && !isTaken(pod) && isComingBack(pod, seen));
  const coming = [...settling, ...back, ...fresh.filter((pod) => !keptOut(pod))];

  const made = served.length + fresh.length + failed.length;
  // The count alone would not do: a failing version's surge, or a successor that landed here, hides that one is missing.
  const missing = Math.max(0, wanted - (pods.length - released), before - (made - released));
  const takenPods = pods.filter((pod) => pod.ready && isTaken(pod));
  const taken = Math.min(before - serving.length, takenPods.length + coming.length + missing);
  const allowance = allowanceOf(seen, wanted, successor, released);
  // A budget counts pods that do not serve yet, so it would let two drains take the last two that do.
  // One node more may have begun to leave than is known here.
  const staying = serving.filter((pod) => !isOnLeaving(pod));
  const mayAllLeave = staying.every((pod) => pod.node === staying[0]?.node && pod.createdAt < seen.began);
  const mayRace = settling.length > 0 && mayAllLeave && serving.some((pod) => pod.node !== node);
  const lostPodAt = pods.length < (earlier?.pods.length ?? 0) ? now : (earlier?.lostPodAt ?? 0);
  const leaving = pods.filter(isOnLeaving);
  // A move that is given up is no step forward.
  const mustGo = (pod: PodView): boolean => isOnLeaving(pod) && !seen.tentative?.has(pod.node ?? "");
  const toGo = pods.filter(mustGo).length;
  // Successors count too, or a pod that moved from a node that was never seen leaving would be no step at all.
  const elsewhere = pods.filter((pod) => !mustGo(pod));
  const starting = elsewhere.filter(isStarting);
  const arrived = elsewhere.filter((pod) => pod.createdAt >= seen.began - SKEW_MS && !isStarting(pod));
  const live = new Set(pods.map(({ uid }) => uid));
  return {
    workload,
    title: titleOf(workload),
    controller,
    wanted,
    pods,
    here,
    serving,
    before,
    since,
    lostPodAt,
    taken,
    allowance,
    claims,
    lapses: !taking || taking.before < before || Date.parse(taking.until) < now + CLAIM_MS / 2,
    successor,
    coming,
    localDisk: !!seen.localDisk,
    mayTake: Math.max(0, Math.min(allowance - taken, serving.length - 1)),
    guarded: !mayRace && seen.budgets.some(({ desiredHealthy }) => desiredHealthy > 0),
    insists: wishOf(controller, here) === true,
    awaits: awaited(seen, {
      coming,
      unready: unready.filter((pod) => !keptOut(pod)),
      taken: takenPods,
      missing,
      lostPodAt,
    }),
    leaving,
    toGo,
    stepsLeft: 2 * (toGo - arrived.length) + starting.length,
    steppedAt: Math.max(0, ...[...claims].flatMap(([uid, at]) => (live.has(uid) ? [] : at))),
    stopping: seen.pods.filter((pod) => pod.graceEndsAt && !hasEnded(pod) && isOnLeaving(pod)),
    stuckElsewhere: seen.pods.filter((pod) => holdsSuccessorBack(pod) && !isOnLeaving(pod)).length,
    checkedBy: checkedBy(seen.pods, seen.targetGroups),
    changesAt: Math.min(...settling.map(servesAt), ...[...claims.values()].map((at) => at + CLAIM_MS)),
  };
}

/** Under `off`, only a single replica that asks for it is kept serving. */
export const isProtected = ({ insists, wanted }: Standing, { keepServing }: Settings): boolean =>
  keepServing !== "off" || (insists && wanted === 1);

/** None may be taken although none is missing, so only a successor that starts first can get the drain on. */
export const needsSuccessorFirst = ({ mayTake, taken, successor }: Standing): boolean =>
  successor.starts === "first" && mayTake === 0 && taken <= 0;

/** Why the workload would have no Ready pod once those here are gone, if it would not, and waiting cannot help. */
export function whyDark({ pods, here, successor, awaits, wanted, mayTake, ample }: Standing): string | undefined {
  if (ample || here.length === 0 || pods.some((pod) => pod.ready && !here.includes(pod))) return undefined;
  if (successor.starts === "never") return successor.why;
  if (successor.starts === "first" || awaits || mayTake > 0) return undefined;
  const lone = wanted > 1 ? "its other pods are down" : "it has a single replica";
  return successor.why ? `${lone}, and its successor cannot start first: ${successor.why}` : lone;
}
