import { MINUTE, SECOND } from "../../src/base/clock.ts";
import type { Plan } from "./plan.ts";
import type { Workload } from "./workloads.ts";

const web: Workload = { kind: "Deployment", replicas: 4, budgets: [{ maxUnavailable: 1 }] };
export const stuck: Workload = { kind: "Deployment", replicas: 2, budgets: [{ maxUnavailable: 0 }] };
const database: Workload = { kind: "StatefulSet", replicas: 2, detachMs: 5 * SECOND };
const agent: Workload = { kind: "DaemonSet" };
const scaleIn = { at: 0, what: "scale in" } as const;
const pool = { size: 2, warmPool: { state: "Stopped", reuse: true } } as const;

export const aPlan = (parts: Partial<Plan>): Plan => ({
  seed: 1,
  groups: [{ size: 2 }],
  workloads: [web],
  story: [scaleIn],
  ...parts,
  settings: { DRAIN_TIMEOUT: 300, READY_TIMEOUT: 240, WARM_UP_TIMEOUT: 180, ...parts.settings },
});

/** The main scenarios, and how our hooks must end in each, in order, with or without a crash. */
export const SCENARIOS: Record<string, { plan: Plan; results: string[] }> = {
  "a scale-in under a budget": {
    plan: aPlan({ workloads: [web, agent], namesake: true }),
    results: ["terminate CONTINUE"],
  },
  "a scale-in that only the sweep sees": {
    plan: aPlan({ faults: { eventLost: 1 }, calmAfter: MINUTE }),
    results: ["terminate CONTINUE"],
  },
  "a scale-in with volumes, a load balancer and a single replica": {
    plan: aPlan({
      workloads: [{ kind: "Deployment", traits: ["replaceFirst"], budgets: [{ minAvailable: 1 }] }, database],
      loadBalancerSeconds: 10,
      mayReplaceFirst: true,
    }),
    results: ["terminate CONTINUE"],
  },
  "a drain that is abandoned": {
    plan: aPlan({ workloads: [stuck], settings: { DRAIN_TIMEOUT: 60 } }),
    results: ["terminate ABANDON"],
  },
  "a drain that is forced": {
    plan: aPlan({ workloads: [stuck], settings: { DRAIN_TIMEOUT: 60, ON_DRAIN_TIMEOUT: "force" } }),
    results: ["terminate CONTINUE"],
  },
  "two drains that take turns": {
    plan: aPlan({ groups: [{ size: 3 }], story: [scaleIn, scaleIn], settings: { MAX_CONCURRENT_DRAINS: 1 } }),
    results: ["terminate CONTINUE", "terminate CONTINUE"],
  },
  "a launch": {
    plan: aPlan({ groups: [{ size: 1, startupTaint: true }], story: [{ at: 0, what: "scale out" }] }),
    results: ["launch CONTINUE"],
  },
  "a launch that never joins": {
    plan: aPlan({
      groups: [{ size: 1 }],
      story: [
        { at: 0, what: "bad image" },
        { at: 0, what: "scale out" },
      ],
      calmAfter: 10 * SECOND,
      settings: { READY_TIMEOUT: 200 },
    }),
    results: ["launch ABANDON", "terminate CONTINUE", "launch CONTINUE"],
  },
  "a node that joins while it warms up": {
    plan: aPlan({ groups: [{ ...pool, size: 1, joinsWhileWarming: true }], story: [{ at: 0, what: "grow the pool" }] }),
    results: ["launch CONTINUE"],
  },
  "a round trip through the warm pool": {
    plan: aPlan({
      groups: [pool],
      story: [
        { at: 0, what: "autoscaler scales in" },
        { at: 3 * MINUTE, what: "scale out" },
      ],
    }),
    results: ["terminate CONTINUE", "launch CONTINUE"],
  },
  "a new root volume under a person's marks": {
    plan: aPlan({
      story: [
        { at: 0, what: "person marks" },
        { at: 0, what: "person cordons" },
        { at: SECOND, what: "replace a root volume" },
      ],
    }),
    results: ["terminate CONTINUE", "launch CONTINUE"],
  },
  "a Spot interruption": {
    plan: aPlan({
      groups: [{ size: 2, spot: true }],
      workloads: [stuck],
      story: [{ at: 0, what: "Spot interruption" }],
      calmAfter: 2 * MINUTE,
    }),
    results: ["terminate CONTINUE", "launch CONTINUE"],
  },
  "an instance refresh": {
    plan: aPlan({ groups: [{ size: 1 }], workloads: [{ ...web, replicas: 2 }], story: [{ at: 0, what: "refresh" }] }),
    results: ["launch CONTINUE", "terminate CONTINUE"],
  },
  "a dead node with a volume": {
    plan: aPlan({
      workloads: [database],
      story: [
        { at: 0, what: "kubelet dies" },
        { at: 70 * SECOND, what: "scale in" },
      ],
    }),
    results: ["terminate CONTINUE"],
  },
};
