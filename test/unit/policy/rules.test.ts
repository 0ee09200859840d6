import { describe, expect, it } from "vitest";
import { budgetsOver } from "../../../src/policy/budgets.ts";
import { judge, lossesOf } from "../../../src/policy/rules.ts";
import { aBudget, aPod } from "./views.ts";

const NOW = 1_000_000;
const owner = (kind: string, apiVersion = "apps/v1") => ({ owner: { apiVersion, kind, name: "it" } });
const annotated = (key: string, value: string) => ({ annotations: { [key]: value } });
const DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";

describe("a pod", () => {
  it.each([
    ["of a DaemonSet from any API group", owner("DaemonSet", "apps.kruise.io/v1alpha1"), {}, "leave"],
    ["that mirrors a static one", annotated("kubernetes.io/config.mirror", ""), {}, "leave"],
    ["that has failed", { phase: "Failed" }, {}, "leave"],
    ["with no controller", { owner: undefined }, {}, "evict"],
    ["that is shutting down", { graceEndsAt: NOW - 59_000 }, {}, "await"],
    ["a minute past its grace", { graceEndsAt: NOW - 60_000 }, {}, "leave"],
    ["with a finalizer, still running", { graceEndsAt: NOW, hasFinalizers: true }, {}, "await"],
    ["with a finalizer, stopped", { graceEndsAt: NOW, hasFinalizers: true, containersEnded: true }, {}, "leave"],
    ["deleted under a dead kubelet", { graceEndsAt: NOW + 1 }, { kubeletDead: true }, "leave"],
    ["that must not be disrupted", annotated(DO_NOT_DISRUPT, " True"), {}, "defer"],
    ["that may be disrupted", annotated(DO_NOT_DISRUPT, "false"), {}, "evict"],
    ["that may be disrupted, started by a clock that is ahead", { startedAt: NOW + 500 }, {}, "evict"],
    [
      "protected for a time that is not over",
      { ...annotated(DO_NOT_DISRUPT, "5m"), startedAt: NOW - 299_000 },
      {},
      "defer",
    ],
    [
      "protected for a time that is over",
      { ...annotated(DO_NOT_DISRUPT, "5m"), startedAt: NOW - 300_000 },
      {},
      "evict",
    ],
    ["protected, but under a dead kubelet", annotated(DO_NOT_DISRUPT, "true"), { kubeletDead: true }, "evict"],
    ["not safe to evict", annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), {}, "defer"],
    ["of a Job", owner("Job"), {}, "evict"],
    ["of a Job under WAIT_FOR_JOBS", owner("Job"), { waitForJobs: true }, "defer"],
  ])("%s gets its verdict", (_, fields, circumstances, action) => {
    const verdict = judge(aPod("web-1", fields), {
      now: NOW,
      kubeletDead: false,
      waitForJobs: false,
      ...circumstances,
    });
    expect(verdict.action).toBe(action);
  });

  it("says what its eviction loses", () => {
    expect(lossesOf(aPod("web-1"))).toEqual([]);
    expect(lossesOf(aPod("web-1", { owner: undefined, emptyDirs: ["cache"] })).join()).toMatch(/no controller.*cache/);
  });
});

describe("a budget", () => {
  const expression = (key: string, operator: string, ...values: string[]) => ({
    matchExpressions: [{ key, operator, values }],
  });

  it.each([
    [{}, true],
    [undefined, false],
    [{ matchLabels: { app: "web", tier: "front" } }, false],
    [expression("app", "In", "api", "web"), true],
    [expression("app", "NotIn", "web"), false],
    [expression("tier", "NotIn", "front"), true],
    [expression("app", "Exists"), true],
    [expression("constructor", "Exists"), false],
    [expression("tier", "DoesNotExist"), true],
  ])("with the selector %j covers app=web: %s", (selector, covers) => {
    expect(budgetsOver(aPod("web-1"), [aBudget("web", { selector })]).length === 1).toBe(covers);
  });

  it("covers no pod of another namespace, and none that has not started", () => {
    expect(budgetsOver(aPod("web-1", { namespace: "other" }), [aBudget("web")])).toEqual([]);
    expect(budgetsOver(aPod("web-1", { phase: "Pending" }), [aBudget("web")])).toEqual([]);
  });
});
