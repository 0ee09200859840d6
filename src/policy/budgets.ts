import { backoff, MINUTE, SECOND } from "../base/clock.ts";
import { type BudgetView, nameOf, type Outcome, type PodView, type Selector } from "../model/pod.ts";

export function selects(selector: Selector | undefined, labels: Record<string, string>): boolean {
  if (!selector) return false;
  const valueAt = (key: string): string | undefined => (Object.hasOwn(labels, key) ? labels[key] : undefined);
  const meets = ({ key, operator, values = [] }: NonNullable<Selector["matchExpressions"]>[number]): boolean => {
    const value = valueAt(key);
    const listed = value !== undefined && values.includes(value);
    if (operator === "In" || operator === "NotIn") return listed === (operator === "In");
    return (value !== undefined) === (operator === "Exists");
  };
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => valueAt(key) === value) &&
    (selector.matchExpressions ?? []).every(meets)
  );
}

/** The budgets that the API server will consult. It consults none for a pod that has not started. */
export const budgetsOver = (pod: PodView, budgets: readonly BudgetView[]): BudgetView[] =>
  pod.phase === "Pending"
    ? []
    : budgets.filter((budget) => budget.namespace === pod.namespace && selects(budget.selector, pod.labels));

/** It wants every pod healthy, so it never opens. */
export const sparesNone = ({ expectedPods, desiredHealthy }: BudgetView): boolean => desiredHealthy >= expectedPods;

/** As a blocker names it, for `pod` if it holds one. */
export const budgetFacts = (budget: BudgetView, pod?: PodView) => ({
  subject: nameOf(budget),
  uid: budget.uid,
  healthy: budget.currentHealthy,
  needed: budget.desiredHealthy,
  holdsUnready: pod && !pod.ready && !budget.alwaysAllowsUnready,
});

/** An operator may move a pod when it sees an eviction, even a refused one. So a budget that stands this long is tried. */
const STANDS_STILL_MS = 2 * SECOND;

/** The evictions under one budget. They go one at a time, because parallel ones race on its status and each loser sleeps. */
export class BudgetLane {
  /** The UID of the pod whose eviction is under way. */
  busyWith: string | undefined;
  /** When to try although the budget shows no room, in case its watch is silently dead. */
  probeAt: number;
  private refusals = 0;
  private version = "";
  private spent = 0;
  private seen = { version: "", at: 0 };

  constructor(now: number) {
    this.probeAt = now + 30 * SECOND;
  }

  /** When the budget will have stood still, if it does not change. */
  stillAt({ version }: BudgetView, now: number): number {
    if (version !== this.seen.version) this.seen = { version, at: now };
    return this.seen.at + STANDS_STILL_MS;
  }

  /** Counts evictions that the budget's status does not show yet. */
  hasRoom(budget: BudgetView): boolean {
    return budget.allowed > (budget.version === this.version ? this.spent : 0);
  }

  /** `budget` is as it was when the eviction was sent. */
  answered(budget: BudgetView, pod: PodView, outcome: Outcome, now: number): void {
    if (this.busyWith === pod.uid) this.busyWith = undefined;
    if (budget.version !== this.version) this.spent = 0;
    this.version = budget.version;
    if (outcome.kind === "accepted") {
      if (pod.ready) this.spent++;
      this.refusals = 0;
      this.probeAt = now + 30 * SECOND;
    } else if (outcome.kind === "budget") {
      this.spent = Number.POSITIVE_INFINITY;
      // Asking each pod once is one round of refusals, not many.
      if (now >= this.probeAt || outcome.retrySoon) this.refusals++;
      this.probeAt = now + backoff(this.refusals, outcome.retrySoon ? SECOND : MINUTE, 5 * MINUTE);
    }
  }
}
