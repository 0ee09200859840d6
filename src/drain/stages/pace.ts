import { SECOND, sleep } from "../../base/clock.ts";
import { unique } from "../../base/collections.ts";
import type { PodView } from "../../model/pod.ts";
import { WORK } from "../../model/work.ts";
import { lastFirst } from "../../model/workload.ts";
import { changeLease } from "../../state/leases.ts";
import { paceLease, paceLeaseOf, takingsIn, withClaims } from "../../state/pace-record.ts";
import { availableAt, isProtected, needsSuccessorFirst, type Standing, whyDark } from "../../workloads/standing.ts";
import { NO_NODE, PINNED } from "../../workloads/successor.ts";
import { darkReport } from "../dark-report.ts";
import { type Action, type Cue, dueIn, type Hold, type Stage, uidsOf } from "../stage.ts";

/** How long a claim is acted on. Other drains heed it for much longer. */
const USE_CLAIM_MS = 10 * SECOND;
/** An admission webhook can hold the write up for 30 s. So old a claim counts only within the pace, and if the record is current. */
const USE_SLOW_CLAIM_MS = 35 * SECOND;
/** A controller that has made no pod by then is not going to. */
const NOTHING_COMES_MS = 15 * SECOND;
const SPREAD_PER_NODE_MS = 100;
const LOOK_AGAIN_MS = 20 * SECOND;
const CLAIM = "an agreement with other drains on which pods go";

/** The pods that may go now, and those that could as soon as they are claimed. */
function choose(standing: Standing, { next, now, isHeld }: Cue) {
  const { here, claims, mayTake, guarded, taken, allowance, serving, controller } = standing;
  const isWithinPace = taken <= allowance && serving.length > 0;
  const usableMs = isWithinPace && !standing.lapses ? USE_SLOW_CLAIM_MS : USE_CLAIM_MS;
  const claimed = here.filter(({ uid }) => now < (claims.get(uid) ?? 0) + usableMs);
  // A pod whose successor has been started goes first, and then one that has only just got Ready.
  const rank = (pod: PodView): number => (pod.released ? 0 : now < availableAt(pod, controller) ? 1 : 2);
  const candidates = lastFirst(here)
    .reverse()
    .sort((one, other) => rank(one) - rank(other))
    .filter((pod) => next.some(({ uid }) => uid === pod.uid) && !isHeld(pod) && !claimed.includes(pod));
  const renewed = candidates.filter(({ uid }) => isWithinPace && claims.has(uid));
  const chosen = [...renewed, ...candidates.filter((pod) => !renewed.includes(pod)).slice(0, mayTake)];
  return guarded ? { cleared: [...claimed, ...chosen], toClaim: [] } : { cleared: claimed, toClaim: chosen };
}

/** Pods go with no claim, as their time is up or no node stays, or the wait has outlasted the record. Other drains must know. */
const isUnrecorded = ({ taken, lapses, successor }: Standing): boolean =>
  lapses && (taken > 0 || successor === NO_NODE);

/** All drains of a workload see its room at the same moment. They ask in the order of their nodes, and most see it taken. */
async function mayStillClaim(pods: readonly PodView[], cue: Cue): Promise<boolean> {
  const { workloads, node, clock, terms } = cue;
  const leaving = (await workloads.standings(cue, pods)).flatMap((standing) => standing.leaving);
  const ahead = unique(leaving.flatMap((pod) => pod.node ?? [])).filter((name) => name < node.name).length;
  if (ahead === 0 || terms.interrupted) return true;
  await sleep(clock, ahead * SPREAD_PER_NODE_MS);
  const standings = await workloads.standings(cue, pods);
  return standings.some((each) => isUnrecorded(each) || choose(each, { ...cue, now: clock.now() }).toClaim.length > 0);
}

/** Only pods that its controller has not made keep the next from going. */
const isOwedPods = ({ awaits, taken, serving }: Standing): boolean =>
  awaits === "controller" && taken > 0 && serving.length > 1;

/**
 * Decides again from a new list, under the Lease's version, so that drains on other nodes cannot take the same room.
 * The workloads in `lost` are not going to get their pods back, so their pace goes on from those that are left.
 */
const claim = (
  namespace: string,
  { pods, waiting, lost }: { pods: PodView[]; waiting: PodView[]; lost: string[] },
  cue: Cue,
): Action => ({
  what: CLAIM,
  key: uidsOf(pods).join(),
  ...(waiting.length > 0 && {
    meanwhile: { blocker: { kind: "replica-check", subject: namespace }, on: uidsOf(waiting), yieldsToGrace: true },
  }),
  async run(job) {
    const { cluster, clock, settings } = job;
    if (lost.length === 0 && !(await mayStillClaim(pods, cue))) return;
    const since = clock.now() - SECOND;
    const { lease } = await changeLease(cluster.leases, paceLeaseOf(namespace), async (seen) => {
      const standings = await cue.workloads.standings(cue, pods, { afresh: { since, lease: seen } });
      const now = clock.now();
      const takings = takingsIn(seen, now);
      const changes = standings.flatMap((standing) => {
        const { title, since, serving } = standing;
        const uids = uidsOf(choose(standing, { ...cue, now }).toClaim);
        const isLost = lost.includes(title) && isOwedPods(standing);
        const before = isLost ? serving.length : standing.before;
        const taken = { uids, since, before, now, keepMs: settings.readyTimeout };
        return uids.length > 0 || isLost || isUnrecorded(standing)
          ? [[title, withClaims(takings[title], taken)] as const]
          : [];
      });
      return changes.length > 0 ? paceLease({ ...takings, ...Object.fromEntries(changes) }, now) : undefined;
    });
    cue.workloads.notePaceLease(namespace, lease);
  },
});

/** Successors that have had all their time while something else held the drain, as a budget, do not get it again. */
function overdueSince({ pods, coming, taken }: Standing, { now, began, terms, settings }: Cue): number | undefined {
  // An older pod that flaps is no step.
  const changes = pods.flatMap(({ readyChangedAt, startedAt = now }) =>
    startedAt < began ? [] : [readyChangedAt, startedAt],
  );
  const since = Math.max(began, terms.since, ...changes);
  // The successor of a pod that has only just been taken is yet to be made, and one that is Ready is about to serve.
  const isStuck = coming.length >= Math.max(1, taken) && !coming.some(({ ready }) => ready);
  return isStuck && now > since + settings.readyTimeout ? since : undefined;
}

/** What the pods that may not go yet wait for. Nothing, where nothing is going to happen. */
function holdsOn(standing: Standing, pods: readonly PodView[], cue: Cue): Hold[] {
  const { title: subject, awaits, successor, serving, mayTake, insists, stepsLeft, steppedAt, checkedBy } = standing;
  if (successor.starts === "never" || !(awaits || mayTake > 0 || needsSuccessorFirst(standing))) return [];
  const base = { left: stepsLeft, steppedAt, yieldsToGrace: true };
  const patience = awaits === "shutdown" || mayTake > 0 ? undefined : cue.settings.readyTimeout;
  const released = pods.filter((pod) => pod.released);
  const others = pods.filter((pod) => !pod.released);
  const holds: Hold[] = [];
  if (awaits === "controller" && mayTake === 0) {
    const on = uidsOf(released.length > 0 ? released : others.splice(0));
    holds.push({ ...base, blocker: { kind: "no-successor", subject }, on, atMost: NOTHING_COMES_MS, fixed: true });
  } else if (released.length > 0) {
    const atMost = insists ? undefined : patience;
    holds.push({ ...base, blocker: { kind: "replace-first", subject, checkedBy }, on: uidsOf(released), atMost });
  }
  const oneByOne = needsSuccessorFirst(standing) || standing.allowance === 0;
  const kind = oneByOne ? "replace-first" : serving.length - mayTake > 1 ? "pace" : "last-replica";
  if (others.length > 0)
    holds.push({
      ...base,
      blocker: { kind, subject, checkedBy },
      on: uidsOf(others),
      since: oneByOne ? undefined : overdueSince(standing, cue),
      atMost: insists ? undefined : patience,
    });
  return holds;
}

/** Why the workload has no Ready pod, should it come to that. */
function reasonFor(standing: Standing, holds: readonly Hold[], { isOver }: Cue): string {
  const { starts, why } = standing.successor;
  const over = holds.find(isOver)?.blocker.kind;
  if (over === "no-successor") return "its controller has started no other pod";
  return over
    ? "no other got Ready within READY_TIMEOUT"
    : (whyDark(standing) ?? (starts === "never" ? why : undefined) ?? "its last Ready pod could wait no longer");
}

/** Under a budget no claim is made, so only a watch would tell that another drain has taken the one pod that is to serve on. */
function restsOnWatch({ guarded, serving, here, leaving }: Standing): boolean {
  const others = serving.filter((pod) => !here.includes(pod));
  return guarded && others.length === 1 && others.every((pod) => leaving.includes(pod));
}

/** To stop waiting, for want of anything to wait for or of time, is a verdict that must rest on no earlier read. */
async function readStandings(cue: Cue, pods: readonly PodView[]): Promise<Standing[]> {
  const { workloads, reads, imminent, clock } = cue;
  const standings = await workloads.standings(cue, pods);
  const imminentUids = new Set(uidsOf(imminent));
  const last = standings.flatMap((standing) => {
    const { controller, successor, awaits, mayTake, here } = standing;
    if (!isProtected(standing, cue.settings)) return [];
    const going = here.filter((pod) => imminentUids.has(pod.uid) && !cue.isHeld(pod));
    if (mayTake > 0 || choose(standing, cue).cleared.length > 0) return restsOnWatch(standing) ? going : [];
    const isAlone = controller?.wanted !== 1 && successor.starts === "after" && !awaits;
    if (isAlone) return going;
    return holdsOn(standing, here, cue).some(cue.isOver) ? here : [];
  });
  if (last.length === 0) return standings;
  const since = reads.open(`the last look for ${uidsOf(last)}`, () => clock.now());
  return workloads.standings(cue, pods, { afresh: { since } });
}

/** A drain is no harder on a workload than its own rolling update, and never takes the last pod that serves. */
export const pace: Stage<Standing[]> = {
  async read(cue) {
    const { next, terms, work, settings, optional } = cue;
    // Under `off`, only a pod that has been released is kept.
    const pods = next.filter((pod) => pod.ready && (settings.keepServing !== "off" || pod.released));
    if (WORK[work].hurried || terms.kubeletDead || pods.length === 0) return undefined;
    // A standing takes many reads. While it is now one and now another that fails, it can still be had.
    const hold = { on: uidsOf(pods), yieldsToGrace: true, steppedAt: cue.reads.mendedAt };
    return optional("The other replicas", readStandings(cue, pods), hold);
  },

  decide(cue, standings) {
    const holds: Hold[] = [];
    const actions: Action[] = [];
    const claims: Array<{ pod: PodView; waiting: PodView[]; lost?: string }> = [];
    for (const standing of standings.filter((each) => isProtected(each, cue.settings))) {
      const { here, pods, successor, leaving, ample } = standing;
      const { cleared, toClaim } =
        successor.starts === "never" ? { cleared: here, toClaim: [] } : choose(standing, cue);
      const kept = here.filter((pod) => !cleared.includes(pod) && !toClaim.includes(pod));
      const own = holdsOn(standing, kept, cue);
      holds.push(...own);
      // Its unready pods wait for the claim too, which records how many served before any went.
      const unready = pods.filter((pod) => !pod.ready && pod.node === cue.node.name);
      claims.push(...toClaim.map((pod) => ({ pod, waiting: [pod, ...unready] })));
      const goesAnyway = standing.lapses && dueIn(cue).some(({ uid }) => uidsOf(kept).includes(uid));
      if (!standing.guarded && (goesAnyway || isUnrecorded(standing)))
        claims.push(...kept.map((pod) => ({ pod, waiting: [pod] })));
      // More may have come to serve since the claim, or a node may come after all. The next drain must count from there.
      if (!standing.guarded && isUnrecorded(standing)) claims.push(...cleared.map((pod) => ({ pod, waiting: [] })));
      const inVain = isOwedPods(standing) && own.find(({ blocker }) => blocker.kind === "no-successor");
      if (inVain && cue.isOver(inVain))
        claims.push(...here.map((pod) => ({ pod, waiting: [pod], lost: standing.title })));
      if (!ample && successor !== PINNED && pods.every((pod) => !pod.ready || leaving.includes(pod)))
        actions.push(darkReport(standing, reasonFor(standing, own, cue), cue));
    }
    for (const namespace of unique(claims.map(({ pod }) => pod.namespace))) {
      const own = claims.filter(({ pod }) => pod.namespace === namespace);
      const pods = own.map(({ pod }) => pod);
      const waiting = own.flatMap((each) => each.waiting);
      actions.push(claim(namespace, { pods, waiting, lost: own.flatMap(({ lost }) => lost ?? []) }, cue));
    }
    // No watch tells of the other nodes, and those that leave together show it at the start.
    const lookAgainMs = Math.min(LOOK_AGAIN_MS, Math.max(2 * SECOND, cue.now - cue.began));
    const changesAt = Math.min(...standings.map((standing) => standing.changesAt));
    return { holds, actions, wakeAt: Math.min(changesAt, holds.length > 0 ? cue.now + lookAgainMs : changesAt) };
  },
};
