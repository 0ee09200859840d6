import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import type { Plan } from "./plan.ts";
import { stuck } from "./scenarios.ts";
import { lasted, startStory } from "./story.ts";
import { WEEK_SECONDS } from "./themes.ts";
import type { Workload } from "./workloads.ts";

const DEFAULTS = { DRAIN_TIMEOUT: 3600, READY_TIMEOUT: 900, WARM_UP_TIMEOUT: 300 };
const budgets = [{ maxUnavailable: 1 }];
const work: Workload = { kind: "Pod", traits: ["doNotDisrupt"] };
const scaleIn = { at: 0, what: "scale in" } as const;
const replace = { at: 0, what: "replace" } as const;

/** Plays a story to its end, under the default settings. */
async function play(parts: Partial<Plan>) {
  const story = await startStory({ ...parts, settings: { ...DEFAULTS, ...parts.settings } });
  await story.finish();
  return story;
}

describe("no pod leaves too early", () => {
  it("as brokers with a week of grace go one at a time under force, when all their nodes leave", async () => {
    const { instances, runsOn } = await play({
      groups: [{ size: 3 }],
      workloads: [{ kind: "StatefulSet", replicas: 3, startMs: 40 * SECOND, graceSeconds: WEEK_SECONDS, budgets }],
      story: [replace, replace, replace],
      settings: { ON_DRAIN_TIMEOUT: "force" },
    });
    const [first, second, third] = instances.map((id) => runsOn(id)[0].signalledAt).sort((a, b) => a - b);
    expect(Math.min(second - first, third - second)).toBeGreaterThan(40 * SECOND);
  });

  it("as a pod with an hour of grace waits for the replacement node, and so do its neighbours", async () => {
    const { instances, gates, runsOn } = await play({
      groups: [{ size: 1 }],
      workloads: [{ kind: "Deployment", graceSeconds: 3600 }, { kind: "Deployment" }],
      story: [{ at: 0, what: "scale out" }, scaleIn],
    });
    const readyAt = gates()[0].endedAt - SECOND;
    expect(runsOn(instances[0]).map(({ signalledAt }) => signalledAt > readyAt)).toEqual([true, true]);
  });

  it.each([
    ["a bare pod that never restarts", { kind: "Pod", restartPolicy: "Never" }],
    ["a pod of a custom owner that never restarts", { kind: "Custom", restartPolicy: "Never" }],
    ["a Deployment's pod that became unsafe to evict", { kind: "Deployment", traits: ["laterNotSafeToEvict"] }],
  ] as [string, Workload][])("as %s is left to finish", async (_, workload) => {
    const { instances, runsOn } = await play({
      workloads: [{ ...workload, finishMs: 10 * MINUTE }],
      settings: { WAIT_FOR_JOBS: "true" },
    });
    expect(runsOn(instances[0])).toMatchObject([{ end: "finished" }]);
  });
});

describe("no pod leaves too late", () => {
  const slowToStart: Workload = { kind: "Deployment", startMs: 40 * SECOND, budgets };

  it("as critical pods under a budget do not wait for work that is left to finish", async () => {
    const { drains } = await play({ workloads: [work, { ...slowToStart, replicas: 6, traits: ["critical"] }] });
    expect(drains()).toMatchObject([{ result: "CONTINUE" }]);
  });

  it("as a drain that only waits for work to finish gives up its turn", async () => {
    const { drains } = await play({
      groups: [{ size: 3 }],
      workloads: [work, { ...slowToStart, replicas: 9 }],
      story: [scaleIn, { ...scaleIn, at: 10 * SECOND }],
      settings: { MAX_CONCURRENT_DRAINS: 1 },
    });
    expect(drains()).toMatchObject([{ result: "CONTINUE" }, { result: "CONTINUE" }]);
    expect(lasted(drains()[1])).toBeLessThan(10 * MINUTE);
  });

  it("as a Deployment whose template is not safe to evict moves at once", async () => {
    const { drains } = await play({ workloads: [{ kind: "Deployment", replicas: 2, traits: ["notSafeToEvict"] }] });
    expect(lasted(drains()[0])).toBeLessThan(MINUTE);
  });

  it("as an instance that is terminated from a running pool is drained", async () => {
    const { instances, runsOn } = await play({
      groups: [{ size: 2, warmPool: { state: "Running", reuse: true } }],
      workloads: [stuck],
      story: [
        scaleIn,
        { at: HOUR + MINUTE, what: "budgets are lifted" },
        { at: HOUR + 2 * MINUTE, what: "empty the pool" },
      ],
    });
    expect(runsOn(instances[0])).toMatchObject([{ end: "stopped" }]);
  });
});

it("asks for each pod within 5 s under a budget that stands still, as an operator may move it then", async () => {
  const { requests, pass } = await startStory({ workloads: [{ ...stuck, replicas: 4 }], settings: DEFAULTS });
  await pass(5 * SECOND);
  const asked = requests.map(({ path }) => path).filter((path) => path.endsWith("/eviction"));
  expect([asked.length, new Set(asked).size]).toEqual([2, 2]);
});

describe("a refresh goes on", () => {
  it("when launches of the version that it replaces time out", async () => {
    const { world, gates } = await play({
      story: [
        { at: 0, what: "bad image" },
        { at: 0, what: "scale out" },
        { at: 0, what: "scale out" },
        { at: 5 * MINUTE, what: "image is mended" },
        { at: 5 * MINUTE, what: "refresh" },
      ],
    });
    expect(gates().filter(({ result }) => result === "ABANDON")).toHaveLength(2);
    expect(world.aws.refreshOf("group-1").Status).toBe("Successful");
  });

  it("when a drain that began before it is abandoned", async () => {
    const { world, drains } = await play({
      groups: [{ size: 3 }],
      workloads: [{ kind: "Pod", budgets: [{ minAvailable: 1 }] }],
      story: [scaleIn, { at: 59 * MINUTE, what: "refresh" }],
    });
    expect(drains()[0].result).toBe("ABANDON");
    expect(world.aws.refreshOf("group-1").Status).toBe("Successful");
  });
});

it("gives the gate after a new root volume READY_TIMEOUT, though the cluster is away when it opens", async () => {
  const { gates } = await play({
    story: [
      { at: 0, what: "replace a root volume" },
      { at: 30 * SECOND, what: "cluster is away", forMs: 2 * HOUR },
    ],
  });
  expect(lasted(gates()[0])).toBeLessThan(18 * MINUTE);
});
