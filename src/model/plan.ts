import type { PlannedKind } from "./blocker.ts";
// Parts of the answer of `plan`, and as public as the rest of it.

export type PlanTarget = { instanceId?: string; node?: string; group?: string };

export interface PodPlan {
  namespace: string;
  name: string;
  /** As `Kind/name`. */
  owner: string | null;
  action: "evict" | "replace-first" | "defer" | "await" | "leave";
  reason: string;
  /** Pods of one step go together, once the step before is over. */
  step: number | null;
  graceSeconds: number;
  budgets: Array<{ name: string; allowed: number; currentHealthy: number; desiredHealthy: number }>;
  blocker: { kind: "now" | "never"; reason: string } | null;
  losses: Array<{ kind: "last-replica" | "no-controller" | "empty-dir"; reason: string }>;
}

export interface PlannedWait {
  kind: PlannedKind;
  reason: string;
}
