import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import type { Plan } from "./plan.ts";
import { Simulation } from "./run.ts";
import { aPlan, stuck } from "./scenarios.ts";

const start = (parts: Partial<Plan>) => Simulation.start(aPlan(parts));

async function finish(run: Simulation) {
  await run.finish();
  expect(run.violations).toEqual([]);
  return run.world.aws.actions.map((action) => ({ ...action, lasted: action.endedAt - action.startedAt }));
}
const play = async (parts: Partial<Plan>) => finish(await start(parts));

const firstNode = ({ world }: Simulation) => world.nodeOf([...world.kubeletOf.keys()][0]);
const isShunned = (run: Simulation) =>
  firstNode(run).spec.taints?.some(({ effect }) => effect === "PreferNoSchedule") ?? false;
const longestGap = ({ startedAt, heartbeats, endedAt }) =>
  Math.max(...[...heartbeats, endedAt].map((time, index) => time - (heartbeats[index - 1] ?? startedAt)));

describe("a drain that a budget blocks", () => {
  it("is carried through eight hours of invocations, and abandoned just before the hook's own limit", async () => {
    const groups = [{ size: 2, hooks: [{ ...TERMINATE_HOOK, heartbeatSeconds: 288 }] }];
    const [action] = await play({ groups, workloads: [stuck], settings: { DRAIN_TIMEOUT: 48 * 3600 } });
    expect(action).toMatchObject({ result: "ABANDON", endedBy: "call" });
    expect(action.lasted).toBeGreaterThan(8 * HOUR - 3 * MINUTE);
  });

  it("goes on within seconds when the budget is lifted after three hours", async () => {
    const story: Plan["story"] = [
      { at: 0, what: "scale in" },
      { at: 3 * HOUR, what: "budgets are lifted" },
    ];
    const [action] = await play({ workloads: [stuck], story, settings: { DRAIN_TIMEOUT: 4 * 3600 } });
    expect(action.result).toBe("CONTINUE");
    expect(action.lasted - 3 * HOUR).toBeLessThan(5 * SECOND);
  });

  it("keeps a 30 s hook alive across hand-overs, until just before its limit of 50 minutes", async () => {
    const groups = [{ size: 2, hooks: [{ ...TERMINATE_HOOK, heartbeatSeconds: 30 }] }];
    const [action] = await play({ groups, workloads: [stuck], settings: { DRAIN_TIMEOUT: 3600 } });
    expect(action).toMatchObject({ result: "ABANDON", endedBy: "call" });
    expect(action.lasted).toBeGreaterThan(47 * MINUTE);
    expect(longestGap(action)).toBeLessThan(15 * SECOND);
  });

  it("costs at most 15 Kubernetes requests a minute, sweeps included", async () => {
    const run = await start({ workloads: [stuck], settings: { DRAIN_TIMEOUT: 3600 } });
    await run.advance(11 * MINUTE);
    expect(run.truth.openActions.size).toBe(1);
    expect(run.lambda.requests / 11).toBeLessThanOrEqual(15);
  });
});

describe.each(["refused", "silent", "503", "401"])("a cluster that is away for an hour (%s)", (how) => {
  const away = { at: 0, what: "cluster is away", how, forMs: HOUR } as const;

  it("holds a terminating instance, which is drained when the cluster is back", async () => {
    const [action] = await play({ story: [away, { at: SECOND, what: "scale in" }], settings: { DRAIN_TIMEOUT: 7200 } });
    expect(action.result).toBe("CONTINUE");
    expect(action.lasted).toBeGreaterThan(HOUR - SECOND);
    expect(action.lasted).toBeLessThan(HOUR + 2 * MINUTE);
  });

  it("holds the drain until it is back, but not the launch", async () => {
    const settings = { DRAIN_TIMEOUT: 1200, READY_TIMEOUT: 900, REPLACE_UNHEALTHY_AFTER: 120 };
    const [drain, launch, ...more] = await play({ story: [away, { at: SECOND, what: "replace" }], settings });
    expect([drain.result, launch.result, more]).toEqual(["CONTINUE", "CONTINUE", []]);
    expect(Math.abs(drain.lasted - HOUR)).toBeLessThan(2 * MINUTE);
    expect(launch.lasted).toBeLessThan(17 * MINUTE);
  });
});

describe("a mark that has lost its reason", () => {
  const groups = [{ size: 2, spot: true }];

  it("is undone when a Spot warning proves false", async () => {
    const run = await start({ groups, story: [{ at: 0, what: "false Spot warning" }] });
    await run.advance(4 * MINUTE);
    expect(firstNode(run).spec.unschedulable).toBe(true);
    await run.advance(5 * MINUTE);
    expect(firstNode(run).spec.unschedulable).toBeUndefined();
    await finish(run);
  });

  it("is undone six hours after a rebalance recommendation", async () => {
    const run = await start({ groups, story: [{ at: 0, what: "rebalance advice" }] });
    await run.advance(6 * HOUR - MINUTE);
    expect(isShunned(run)).toBe(true);
    await run.advance(3 * MINUTE);
    expect(isShunned(run)).toBe(false);
    await finish(run);
  });

  it.each([
    [undefined, "scheduled maintenance", true],
    [undefined, "rebalance advice", false],
    ["replace", "rebalance advice", true],
  ] as const)("under %s, for %s, ends in a replacement: %s", async (ON_MAINTENANCE_NOTICE, what, replaces) => {
    const story = [{ at: 0, what, forMs: HOUR }];
    const run = await start({ groups: [{ size: 2, spot: true }], story, settings: { ON_MAINTENANCE_NOTICE } });
    await run.advance(10 * MINUTE);
    const drains = run.world.aws.actions.filter(({ transition }) => transition === "terminate");
    expect([drains.map(({ result }) => result), run.violations]).toEqual([replaces ? ["CONTINUE"] : [], []]);
  });

  it("is undone when scheduled maintenance is called off", async () => {
    const run = await start({
      story: [{ at: 0, what: "scheduled maintenance", forMs: 8 * HOUR }],
      settings: { ON_MAINTENANCE_NOTICE: "avoid" },
    });
    await run.advance(8 * HOUR - MINUTE);
    expect(isShunned(run)).toBe(true);
    await run.advance(3 * MINUTE);
    expect(isShunned(run)).toBe(false);
    await finish(run);
  });
});

describe("the gate after a new root volume, when its event is lost", () => {
  it("gets its full time, however long the drain before it took", async () => {
    const actions = await play({
      workloads: [stuck],
      story: [
        { at: 0, what: "bad image", flaw: "never gets Ready" },
        { at: 0, what: "replace a root volume" },
      ],
      faults: { eventLost: 1 },
      calmAfter: 9 * MINUTE,
    });
    expect(actions[1]).toMatchObject({ transition: "launch", result: "ABANDON" });
    expect(actions[1].lasted).toBeGreaterThanOrEqual(240 * SECOND);
  });
});
