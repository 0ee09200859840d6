import type { BudgetView, PodView } from "../../../src/model/pod.ts";

export const aPod = (name: string, fields: Partial<PodView> = {}): PodView => ({
  namespace: "shop",
  name,
  uid: `uid-${name}`,
  labels: { app: name.split("-")[0] },
  annotations: {},
  owner: { apiVersion: "apps/v1", kind: "ReplicaSet", name: name.split("-")[0] },
  phase: "Running",
  ready: true,
  graceSeconds: 30,
  hasFinalizers: false,
  containersEnded: false,
  critical: false,
  nodeCritical: false,
  ends: false,
  ignoresCordon: false,
  emptyDirs: [],
  claims: [],
  ...fields,
});

export const aBudget = (app: string, fields: Partial<BudgetView> = {}): BudgetView => ({
  namespace: "shop",
  name: app,
  version: "1",
  selector: { matchLabels: { app } },
  allowed: 0,
  currentHealthy: 2,
  desiredHealthy: 2,
  expectedPods: 2,
  alwaysAllowsUnready: false,
  operated: false,
  ...fields,
});
