import { backoff, MINUTE, SECOND } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import type { Blocker } from "../model/blocker.ts";
import { type BudgetView, nameOf, type Outcome, type PodView } from "../model/pod.ts";
import { BudgetLane, budgetsOver, standingOf } from "./budgets.ts";
import { Lineage } from "./lineage.ts";
import { judge, tierOf, type Verdict } from "./rules.ts";
import { dueAt, graceBefore, leaveBy, type Window } from "./timing.ts";

export interface Situation extends Window {
  now: number;
  kubeletDead: boolean;
  waitForJobs: boolean;
  /** Delete what cannot be evicted in time. */
  force: boolean;
  /** No pod is left to finish. */
  urgent: boolean;
  /** Keeps back every pod that is not due; a firm hold keeps due ones too, unless they are forced. */
  hold?: Blocker & { firm?: boolean };
  /** Why a pod is kept back until it is due, by UID. */
  kept: ReadonlyMap<string, Blocker>;
  /** What is moved must be Ready again by the deadline. */
  rollingOut?: boolean;
  /** When the pod list was last read in full. */
  listedAt: number;
}

export interface Move {
  how: "evict" | "delete";
  pod: PodView;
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
  probe?: boolean;
  failures: number;
  answeredAt: number;
  retryAt: number;
  outcome?: Outcome;
  how?: Move["how"];
  /** The state that was refused. When it changes, the answer may too. */
  refusedState?: string;
}

const fingerprint = (pod: PodView, budgets: readonly BudgetView[]): string =>
  `${pod.phase} ${pod.ready} ${budgets.map(({ name, version }) => `${name}@${version}`)}`;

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
  private readonly lineage = new Lineage();

  judge(
    pod: PodView,
    { now, kubeletDead, waitForJobs }: Pick<Situation, "now" | "kubeletDead" | "waitForJobs">,
  ): Verdict {
    const returned = this.lineage.keepsReturning(pod);
    return judge(pod, { now, kubeletDead, waitForJobs, keepsReturning: () => returned });
  }

  /** Changes nothing: report each move that is carried out with `sent`. */
  plan(pods: readonly PodView[], budgets: readonly BudgetView[], situation: Situation): Plan {
    const plan: Plan = { moves: [], holding: [], staying: [], needsList: false, wakeAt: Number.POSITIVE_INFINITY };
    const mustGo: Array<[PodView, Verdict]> = [];
    for (const pod of pods) {
      const verdict = this.judge(pod, situation);
      const outcome = this.attempts.get(pod.uid)?.outcome;
      if (verdict.action === "leave") plan.staying.push({ pod, reason: verdict.reason, warn: verdict.warn });
      else if (situation.kubeletDead && (outcome?.kind === "budget" || outcome?.kind === "refused")) {
        plan.staying.push({
          pod,
          reason: `cannot be evicted, but its kubelet is dead: ${outcome.message}`,
          warn: true,
        });
      } else mustGo.push([pod, verdict]);
    }
    const tier = Math.min(...mustGo.map(([pod]) => tierOf(pod)));
    // An unready pod may cost its budget nothing, and is the least loss.
    mustGo.sort(([one], [other]) => Number(one.ready) - Number(other.ready));
    const deferred = mustGo.flatMap(([pod, { action }]) => (action === "defer" ? [pod] : []));
    const counts = new Map<BudgetView, number>();
    const sharing = (pod: PodView): number => {
      const [budget] = budgetsOver(pod, budgets);
      if (!budget) return 1;
      return getOrAdd(counts, budget, () => deferred.filter((each) => budgetsOver(each, [budget]).length > 0).length);
    };
    for (const [pod, judged] of mustGo) {
      const verdict = judged.action === "defer" ? inTime(judged, pod, sharing(pod), situation) : judged;
      const note = this.keptBack(pod, verdict, tier, situation, plan) ?? this.tryNow(pod, budgets, situation, plan);
      plan.holding.push({ pod, blocker: { ...note, pod: nameOf(pod) } });
    }
    return plan;
  }

  /** Returns the function to call with the answer. */
  sent(
    { pod, budget, how }: Move,
    budgets: readonly BudgetView[],
    now: number,
  ): (outcome: Outcome, now: number) => void {
    const attempt = getOrAdd(
      this.attempts,
      pod.uid,
      (): Attempt => ({ inFlight: false, failures: 0, answeredAt: 0, retryAt: 0 }),
    );
    const lane = budget && this.laneOf(budget, now);
    if (lane) lane.busy = true;
    attempt.inFlight = true;
    attempt.probe = isProbe(pod, budget);
    this.lineage.evicting(pod);
    return (outcome, answeredAt) => {
      if (budget) lane?.answered(budget, pod, outcome, answeredAt);
      const failures = outcome.kind === attempt.outcome?.kind ? attempt.failures + 1 : 1;
      const retryAt = answeredAt + retryDelay(outcome, failures, !!budget);
      const refusedState = fingerprint(pod, budgetsOver(pod, budgets));
      Object.assign(attempt, { inFlight: false, how, outcome, failures, answeredAt, retryAt, refusedState });
    };
  }

  private laneOf(budget: BudgetView, now: number): BudgetLane {
    return getOrAdd(this.lanes, nameOf(budget), () => new BudgetLane(now));
  }

  private keptBack(
    pod: PodView,
    verdict: Verdict,
    tier: number,
    situation: Situation,
    plan: Plan,
  ): Blocker | undefined {
    const { now, hold, force, urgent, kept } = situation;
    if (verdict.action === "await") {
      wakeBy(plan, verdict.until, now);
      return { kind: "shutdown" };
    }
    if (hold?.firm && !force) return hold;
    const due = dueAt(pod, situation);
    if (now >= due) return undefined;
    wakeBy(plan, due, now);
    const held = hold ?? kept.get(pod.uid);
    if (held) return held;
    if (verdict.action === "defer" && !urgent) {
      wakeBy(plan, verdict.until, now);
      return { kind: "work", detail: verdict.reason };
    }
    return tierOf(pod) > tier ? { kind: "tier" } : undefined;
  }

  private tryNow(pod: PodView, budgets: readonly BudgetView[], situation: Situation, plan: Plan): Blocker {
    const { now, force, deadline, listedAt, kubeletDead } = situation;
    const attempt = this.attempts.get(pod.uid);
    const outcome = attempt?.outcome;
    const over = budgetsOver(pod, budgets);
    const budget = over.length === 1 ? over[0] : undefined;
    const probing = attempt?.inFlight ? attempt.probe : isProbe(pod, budget);
    const note = budget && probing && !outcome && !kubeletDead ? heldBy(budget) : noteOn(outcome, over);
    if (attempt?.inFlight) return note;

    const forced = force && now >= dueAt(pod, situation);
    const graceSeconds = force ? graceBefore(pod, deadline, now) : undefined;
    const refused = outcome?.kind === "budget" || outcome?.kind === "refused";
    const changed = attempt?.refusedState !== fingerprint(pod, over);
    if (attempt && now < attempt.retryAt && !(refused && (changed || (forced && attempt.how === "evict")))) {
      wakeBy(plan, attempt.retryAt, now);
      return note;
    }
    // A request for a pod that has been replaced still spends its budget, so only a current view may be acted on.
    if (attempt && !refused && listedAt < attempt.answeredAt) {
      plan.needsList = true;
      return note;
    }

    const lane = budget && this.laneOf(budget, now);
    const room = !budget || lane?.hasRoom(budget);
    const mayPassFree = (!pod.ready || kubeletDead) && (changed || !refused);
    const failed = outcome !== undefined && outcome.kind !== "accepted";
    if (forced && (failed || now >= deadline || !(room || mayPassFree))) {
      plan.moves.push({ how: "delete", pod, graceSeconds });
      return budget && !room ? heldBy(budget) : note;
    }
    if (lane && budget) {
      const inUse = lane.busy || plan.moves.some((move) => move.budget === budget);
      if (!room && !mayPassFree && (inUse || now < lane.probeAt)) {
        wakeBy(plan, lane.probeAt, now);
        return heldBy(budget);
      }
      if (inUse) return { kind: "next-under-budget", ...standingOf(budget) };
    }
    plan.moves.push({ how: "evict", pod, budget, graceSeconds });
    return note;
  }
}

/** Ends a pod's time to finish early enough for the starts that must follow: under its budget, and in a roll-out. */
function inTime(
  verdict: Verdict & { action: "defer" },
  pod: PodView,
  podsSharingItsBudget: number,
  situation: Situation,
): Verdict {
  const awaited = situation.rollingOut && ["ReplicaSet", "StatefulSet"].includes(pod.owner?.kind ?? "");
  const until = Math.min(verdict.until, leaveBy(pod, situation, podsSharingItsBudget - 1 + Number(!!awaited)));
  return situation.now < until ? { ...verdict, until } : { action: "evict", reason: "has had its time to finish" };
}

function wakeBy(plan: Plan, time: number, now: number): void {
  if (time > now) plan.wakeAt = Math.min(plan.wakeAt, time);
}

/** A try against a budget with no room will be refused, so the pod is not on its way. */
const isProbe = (pod: PodView, budget: BudgetView | undefined): boolean => pod.ready && budget?.allowed === 0;

const heldBy = (budget: BudgetView): Blocker => ({ kind: "budget", ...standingOf(budget) });

function noteOn(outcome: Outcome | undefined, over: readonly BudgetView[]): Blocker {
  if (!outcome || outcome.kind === "accepted") return { kind: "shutdown" };
  if (outcome.kind === "budget" && over[0]) return heldBy(over[0]);
  const budgets = over.length > 1 ? ` (${over.map(nameOf).join(", ")})` : "";
  return { kind: outcome.kind === "unclear" ? "no-answer" : "refusal", detail: outcome.message + budgets };
}
