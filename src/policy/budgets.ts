import { backoff, MINUTE, SECOND } from "../base/clock.ts";
import { type BudgetView, nameOf, type Outcome, type PodView, type Selector } from "../model/pod.ts";

function selects(selector: Selector | undefined, labels: Record<string, string>): boolean {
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

/** As a blocker names it. */
export const standingOf = (budget: BudgetView) => ({
  subject: nameOf(budget),
  healthy: budget.currentHealthy,
  needed: budget.desiredHealthy,
});

/** The evictions under one budget. They go one at a time, because parallel ones race on its status and each loser sleeps. */
export class BudgetLane {
  busy = false;
  /** When to try although the budget shows no room, in case its watch is silently dead. */
  probeAt: number;
  private refusals = 0;
  private version = "";
  private spent = 0;

  constructor(now: number) {
    this.probeAt = now + 30 * SECOND;
  }

  /** Counts evictions that the budget's status does not show yet. */
  hasRoom(budget: BudgetView): boolean {
    return budget.allowed > (budget.version === this.version ? this.spent : 0);
  }

  /** `budget` is as it was when the eviction was sent. */
  answered(budget: BudgetView, pod: PodView, outcome: Outcome, now: number): void {
    this.busy = false;
    if (budget.version !== this.version) this.spent = 0;
    this.version = budget.version;
    if (outcome.kind === "accepted") {
      if (pod.ready) this.spent++;
      this.refusals = 0;
      this.probeAt = now + 30 * SECOND;
    } else if (outcome.kind === "budget") {
      this.spent = Number.POSITIVE_INFINITY;
      this.probeAt = now + backoff(++this.refusals, outcome.retrySoon ? SECOND : MINUTE, 5 * MINUTE);
    }
  }
}
