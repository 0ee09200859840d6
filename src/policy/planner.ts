import { backoff, MINUTE, SECOND } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import type { Blocker } from "../model/blocker.ts";
import { type BudgetView, nameOf, type Outcome, type PodView } from "../model/pod.ts";
import { titlesOf } from "../model/workload.ts";
import { BudgetLane, budgetFacts, budgetsOver } from "./budgets.ts";
import { Lineage } from "./lineage.ts";
import { type Circumstances, judge, type Verdict } from "./rules.ts";
import { tierOf, waitsForEarlierTiers } from "./tiers.ts";
import { graceBefore, type Slot } from "./timetable.ts";

/** A firm hold lasts past the pod's latest start, unless it is forced. */
export type Kept = Blocker & { firm?: boolean };

export interface Situation extends Omit<Circumstances, "keepsReturning"> {
  deadline: number;
  slotOf(pod: PodView): Slot;
  /** Delete what cannot be evicted in time. */
  force: boolean;
  /** Delete what is still refused when only its grace period is left, as the machine is about to be switched off. */
  lastCall?: boolean;
  /** No pod is left to finish. */
  urgent: boolean;
  /** What keeps the pod back until its latest start. */
  holdOn(pod: PodView): Kept | undefined;
  /** When the pod list was last read in full. */
  listedAt: number;
}

export interface Move {
  how: "evict" | "delete";
  pod: PodView;
  startAt: number;
  budget?: BudgetView;
  graceSeconds?: number;
}

export interface Plan {
  moves: Move[];
  /** The pods that must be gone before the machine may go. */
  holding: Array<{ pod: PodView; blocker: Blocker }>;
  staying: Array<{ pod: PodView; reason: string; warn?: boolean }>;
  /** An answer was unclear, and only a new list can settle it. */
  needsList: boolean;
  wakeAt: number;
}

interface Attempt {
  inFlight: boolean;
  move: Move;
  sentAt: number;
  /** When the stages last let it go. */
  clearedAt: number;
  probe?: boolean;
  failures: number;
  answeredAt: number;
  retryAt: number;
  outcome?: Outcome;
  /** The state that was refused. When it changes, the answer may too. */
  refusedState?: string;
}

/** An eviction that has had no answer for this long may never have arrived. */
const SLOW_ANSWER_MS = 5 * SECOND;
/** A later try needs the stages' leave again, as the claim that it went by runs out. */
const RETRY_UNASKED_MS = 20 * SECOND;

const fingerprint = (pod: PodView, budgets: readonly BudgetView[]): string =>
  `${pod.phase} ${pod.ready} ${budgets.map(({ name, version }) => `${name}@${version}`)}`;

const isRefusal = (outcome: Outcome | undefined): outcome is Outcome & { message: string } =>
  outcome?.kind === "budget" || outcome?.kind === "refused";

function retryDelay(outcome: Outcome, failures: number, budgetKnown: boolean): number {
  if (outcome.kind === "accepted") return 10 * SECOND;
  if (outcome.kind === "unclear") return backoff(failures, SECOND / 2, 15 * SECOND);
  if (outcome.kind === "refused") return backoff(failures, 5 * SECOND, MINUTE);
  return budgetKnown ? 0 : backoff(failures, SECOND, 10 * SECOND);
}

/** Decides which pods to evict now. It remembers what was tried, but does no I/O and reads no clock. */
export class Planner {
  private readonly attempts = new Map<string, Attempt>();
  private readonly lanes = new Map<string, BudgetLane>();

  constructor(readonly lineage = new Lineage()) {}

  judge(pod: PodView, circumstances: Circumstances): Verdict {
    const returned = this.lineage.keepsReturning(pod);
    const { now, kubeletDead, waitForJobs, neverFinishes } = circumstances;
    return judge(pod, { now, kubeletDead, waitForJobs, neverFinishes, keepsReturning: () => returned });
  }

  /** Whether the pod has been asked to go, and has not been refused. A failed try lapses if it is not repeated. */
  maySoonGo({ uid }: PodView, now: number): boolean {
    const { inFlight, outcome, probe, retryAt = 0, clearedAt = 0 } = this.attempts.get(uid) ?? {};
    if (inFlight) return !probe;
    const lapsesAt = Math.min(retryAt + SLOW_ANSWER_MS, clearedAt + RETRY_UNASKED_MS);
    return outcome?.kind === "accepted" || (outcome?.kind === "unclear" && !probe && now < lapsesAt);
  }

  /** Sends nothing: report each move that is carried out with `sent`. */
  plan(pods: readonly PodView[], budgets: readonly BudgetView[], situation: Situation): Plan {
    const plan: Plan = { moves: [], holding: [], staying: [], needsList: false, wakeAt: Number.POSITIVE_INFINITY };
    this.freeLanes(pods, situation.now, plan);
    const mustGo: Array<[PodView, Verdict]> = [];
    for (const pod of pods) {
      const verdict = this.judge(pod, situation);
      const outcome = this.attempts.get(pod.uid)?.outcome;
      if (verdict.action === "leave") plan.staying.push({ pod, reason: verdict.reason, warn: verdict.warn });
      else if (situation.kubeletDead && isRefusal(outcome)) {
        plan.staying.push({
          pod,
          reason: `cannot be evicted, but its kubelet is dead: ${outcome.message}`,
          warn: true,
        });
      } else mustGo.push([pod, verdict]);
    }
    // An unready pod is the least loss, then one that has a successor, and then one that has just got Ready.
    // One that would be deleted now has first call on its budget's room. The others of a budget are tried in rotation.
    const canWait = (pod: PodView): boolean => !situation.force || situation.now < situation.slotOf(pod).forceAt;
    const askedAt = ({ uid }: PodView): number => this.attempts.get(uid)?.answeredAt ?? 0;
    mustGo.sort(
      ([one], [other]) =>
        tierOf(one) - tierOf(other) ||
        Number(one.ready) - Number(other.ready) ||
        Number(canWait(one)) - Number(canWait(other)) ||
        Number(!one.released) - Number(!other.released) ||
        askedAt(one) - askedAt(other) ||
        other.readyChangedAt - one.readyChangedAt,
    );
    const waiting = new Map<number, boolean>();
    for (const [pod, verdict] of mustGo) {
      const tier = tierOf(pod);
      const behind = getOrAdd(waiting, tier, () =>
        waitsForEarlierTiers(
          tier,
          plan.holding.map(({ blocker }) => blocker),
        ),
      );
      const blocker =
        this.keptBack(pod, verdict, behind, situation, plan) ?? this.tryNow(pod, budgets, situation, plan);
      const workload = blocker.kind === "shutdown" ? undefined : titlesOf(pod)[0];
      plan.holding.push({ pod, blocker: { ...blocker, pod: nameOf(pod), workload } });
    }
    return plan;
  }

  /** Returns the function to call with the answer. */
  sent(move: Move, budgets: readonly BudgetView[], now: number): (outcome: Outcome, now: number) => void {
    const { pod, budget } = move;
    const attempt = getOrAdd(
      this.attempts,
      pod.uid,
      (): Attempt => ({ inFlight: false, move, sentAt: now, clearedAt: now, failures: 0, answeredAt: 0, retryAt: 0 }),
    );
    if (!this.maySoonGo(pod, now)) attempt.clearedAt = now;
    const lane = budget && this.laneOf(budget, now);
    if (lane) lane.busyWith = pod.uid;
    Object.assign(attempt, { inFlight: true, move, sentAt: now, probe: isProbe(pod, budget) });
    this.lineage.evicting(pod);
    return (outcome, answeredAt) => {
      if (budget) lane?.answered(budget, pod, outcome, answeredAt);
      const failures = outcome.kind === attempt.outcome?.kind ? attempt.failures + 1 : 1;
      const retryAt = answeredAt + retryDelay(outcome, failures, !!budget);
      const refusedState = fingerprint(pod, budgetsOver(pod, budgets));
      Object.assign(attempt, { inFlight: false, outcome, failures, answeredAt, retryAt, refusedState });
    };
  }

  /** Once its pod is seen to go, an eviction whose answer is lost keeps no other waiting. */
  private freeLanes(pods: readonly PodView[], now: number, plan: Plan): void {
    for (const lane of this.lanes.values()) {
      if (!lane.busyWith || pods.some(({ uid, graceEndsAt }) => uid === lane.busyWith && !graceEndsAt)) continue;
      const lostAt = (this.attempts.get(lane.busyWith)?.sentAt ?? 0) + SLOW_ANSWER_MS;
      if (now >= lostAt) lane.busyWith = undefined;
      wakeBy(plan, lostAt, now);
    }
  }

  private laneOf(budget: BudgetView, now: number): BudgetLane {
    return getOrAdd(this.lanes, nameOf(budget), () => new BudgetLane(now));
  }

  private keptBack(
    pod: PodView,
    verdict: Verdict,
    behind: boolean,
    situation: Situation,
    plan: Plan,
  ): Blocker | undefined {
    const { now, force, urgent } = situation;
    if (verdict.action === "await") {
      wakeBy(plan, verdict.until, now);
      return { kind: "shutdown" };
    }
    if (this.attempts.get(pod.uid)?.inFlight) return undefined;
    const hold = situation.holdOn(pod);
    if (hold?.firm && !force) return hold;
    const { startAt } = situation.slotOf(pod);
    if (now >= startAt) return undefined;
    wakeBy(plan, startAt, now);
    if (hold) return hold;
    if (verdict.action === "defer" && !urgent) {
      wakeBy(plan, verdict.until, now);
      return { kind: "work", detail: verdict.reason };
    }
    return behind ? { kind: "tier" } : undefined;
  }

  private tryNow(pod: PodView, budgets: readonly BudgetView[], situation: Situation, plan: Plan): Blocker {
    const { now, force, lastCall, deadline, listedAt, kubeletDead } = situation;
    const attempt = this.attempts.get(pod.uid);
    const outcome = attempt?.outcome;
    const over = budgetsOver(pod, budgets);
    const budget = over.length === 1 ? over[0] : undefined;
    const probing = attempt?.inFlight ? attempt.probe : isProbe(pod, budget);
    const note = budget && probing && !outcome && !kubeletDead ? heldBy(pod, budget) : noteOn(pod, outcome, over);
    if (attempt?.inFlight) {
      // Its timeout could come too late for another try.
      const againAt = Math.max(attempt.sentAt + 2 * SLOW_ANSWER_MS, situation.slotOf(pod).lastCallAt);
      if (now >= againAt) plan.moves.push({ ...attempt.move, pod });
      wakeBy(plan, againAt, now);
      const hangs = note.kind === "shutdown" && now >= attempt.sentAt + SLOW_ANSWER_MS;
      return hangs ? { kind: "no-answer", detail: "no answer yet" } : note;
    }

    const refused = isRefusal(outcome);
    const { startAt, ...slot } = situation.slotOf(pod);
    const lane = budget && this.laneOf(budget, now);
    const room = !budget || lane?.hasRoom(budget);
    const isHeld = refused || probing || !room || attempt?.move.how === "delete";
    const forceAt = force ? slot.forceAt : lastCall && isHeld ? slot.lastCallAt : Number.POSITIVE_INFINITY;
    const forced = now >= forceAt;
    wakeBy(plan, forceAt, now);
    const graceSeconds = force || forced ? graceBefore(pod, deadline + (force ? 0 : 2 * SECOND), now) : undefined;
    const changed = attempt?.refusedState !== fingerprint(pod, over);
    // A last call fails the drain, so the cluster gets a moment to do what it has announced.
    const goesAnyway = outcome?.kind === "refused" && outcome.goesAnyway;
    const isAnnounced = !force && goesAnyway && attempt?.failures === 1;
    const mayHurry = refused && !isAnnounced && (changed || (forced && attempt?.move.how === "evict"));
    if (attempt && now < attempt.retryAt && !mayHurry) {
      wakeBy(plan, attempt.retryAt, now);
      return note;
    }
    // A request for a pod that has been replaced still spends its budget, so only a current view may be acted on.
    if (attempt && (!refused || goesAnyway) && listedAt < attempt.answeredAt) {
      plan.needsList = true;
      return note;
    }

    const mayPassFree = (!pod.ready || kubeletDead) && (changed || !refused);
    // A budget that has opened since it refused is asked again.
    const failed =
      outcome !== undefined && outcome.kind !== "accepted" && !(outcome.kind === "budget" && budget && room);
    if (forced && (failed || now >= deadline || !(room || mayPassFree))) {
      plan.moves.push({ how: "delete", pod, startAt, graceSeconds });
      return budget && !room ? heldBy(pod, budget) : note;
    }
    if (lane && budget) {
      const inUse = lane.busyWith || plan.moves.some((move) => move.budget === budget);
      // While a moved pod is still starting, a try would be refused, or slip through before that pod serves.
      const unasked = (!attempt || changed) && budget.currentHealthy >= budget.expectedPods;
      const askAt = Math.min(lane.probeAt, unasked ? lane.stillAt(budget, now) : Number.POSITIVE_INFINITY);
      if (!room && !mayPassFree && (inUse || now < askAt)) {
        wakeBy(plan, askAt, now);
        return heldBy(pod, budget);
      }
      if (inUse) return { kind: "next-under-budget", ...budgetFacts(budget) };
    }
    plan.moves.push({ how: "evict", pod, startAt, budget, graceSeconds });
    return note;
  }
}

function wakeBy(plan: Plan, time: number, now: number): void {
  if (time > now) plan.wakeAt = Math.min(plan.wakeAt, time);
}

/** A try against a budget with no room will be refused, so the pod is not on its way. */
export const isProbe = (pod: PodView, budget: BudgetView | undefined): boolean => pod.ready && budget?.allowed === 0;

const heldBy = (pod: PodView, budget: BudgetView): Blocker => ({ kind: "budget", ...budgetFacts(budget, pod) });

function noteOn(pod: PodView, outcome: Outcome | undefined, over: readonly BudgetView[]): Blocker {
  if (!outcome || outcome.kind === "accepted") return { kind: "shutdown" };
  if (outcome.kind === "budget" && over[0]) return heldBy(pod, over[0]);
  const budgets = over.length > 1 ? ` (${over.map(nameOf).join(", ")})` : "";
  return { kind: outcome.kind === "unclear" ? "no-answer" : "refusal", detail: outcome.message + budgets };
}
