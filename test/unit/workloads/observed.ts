import { HOUR, MINUTE } from "../../../src/base/clock.ts";
import { standingOf } from "../../../src/workloads/standing.ts";
import { aPod } from "../policy/views.ts";

export const NOW = 10 * HOUR;
const owner = { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-abc" };

/** A pod of Deployment `web` that has been Ready for hours. */
export const replica = (name: string, node: string | undefined, fields = {}) =>
  aPod(`web-${name}`, { node, owner, labels: { app: "web", "pod-template-hash": "abc" }, ...fields });
export const replicas = (count: number, node: string) =>
  Array.from({ length: count }, (_, at) => replica(`${node}${at}`, node));
/** One that was created a moment ago. */
export const starting = (name: string, fields = {}) =>
  replica(name, "stays", { ready: false, createdAt: NOW, ...fields });

/** How `web` stands for the drain of node `here`, which began a minute ago. */
export const standing = (pods, { controller = {}, kind = "Deployment", ...observed } = {}) =>
  standingOf({
    workload: { apiVersion: "apps/v1", kind, namespace: "shop", name: "web" },
    controller: controller && { wanted: pods.length, maxSurge: 1, minReadyMs: 0, wishes: [], ...controller },
    ...{
      pods,
      node: "here",
      now: NOW,
      since: NOW - MINUTE,
      began: NOW - MINUTE,
      readyTimeout: 15 * MINUTE,
      keepServing: "all",
    },
    ...{ leaving: new Set(["here", "leaves"]), hurried: new Set(), unsound: new Set(), going: new Set() },
    ...{ budgets: [], hasRoom: true, ...observed },
  });
