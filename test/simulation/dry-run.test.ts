import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../src/base/clock.ts";
import type { Plan } from "./plan.ts";
import { Simulation } from "./run.ts";
import { aPlan, stuck } from "./scenarios.ts";

const scaleIn = { at: 0, what: "scale in" } as const;

/** The invariants go on judging by the first settings, which are those of the drain that has begun. */
async function turnedOnMidDrain(parts: Partial<Plan>) {
  const run = await Simulation.start(aPlan({ workloads: [stuck], settings: { DRAIN_TIMEOUT: 1800 }, ...parts }));
  await run.advance(2 * MINUTE);
  run.lambda.redeploy({ dryRun: true });
  return run;
}

describe("a blocked drain during which DRY_RUN is turned on", () => {
  it("is held across hand-overs and a crash, and finishes once its budget allows", async () => {
    const run = await turnedOnMidDrain({ story: [scaleIn, { at: 20 * MINUTE, what: "budgets are lifted" }] });
    for (const invocation of run.lambda.running) invocation.kill("by the test");
    await run.advance(22 * MINUTE);
    const [action] = run.world.aws.actions;
    expect([run.violations, action.result]).toEqual([[], "CONTINUE"]);
    expect(action.endedAt - run.world.startedAt).toBeGreaterThanOrEqual(20 * MINUTE);
  });

  it.each([
    ["reachable", []],
    ["away", [{ at: 5 * MINUTE, what: "cluster is away", how: "refused", forMs: 3 * HOUR }]],
    ["silent", [{ at: 5 * MINUTE, what: "cluster is away", how: "silent", forMs: 3 * HOUR }]],
  ])("keeps its deadline and ends in retention, with the cluster %s", async (_, trouble) => {
    const run = await turnedOnMidDrain({ groups: [{ size: 2, retainOnAbandon: true }], story: [scaleIn, ...trouble] });
    await run.advance(33 * MINUTE);
    const [action] = run.world.aws.actions;
    expect([run.violations, run.world.aws.stateOf(action.instanceId)]).toEqual([[], "Terminating:Retained"]);
    expect(action.endedAt - action.startedAt).toBeGreaterThan(29 * MINUTE);
  });

  it("does not make a later drain real", async () => {
    const { world } = await turnedOnMidDrain({ groups: [{ size: 3 }] });
    const later = world.aws.instancesOf("group-1").find(({ id }) => world.aws.stateOf(id) === "InService");
    world.aws.scaleIn(later.id);
    await world.clock.run(10_000);
    expect(world.aws.actions.map(({ result }) => result)).toEqual([undefined, "CONTINUE"]);
    expect(world.nodeOf(later.id).spec.unschedulable).toBeFalsy();
  });
});

it("lets a new wait go under DRY_RUN although the cluster cannot be reached", async () => {
  const story: Plan["story"] = [{ at: 0, what: "cluster is away", how: "refused", forMs: HOUR }, scaleIn];
  const run = await Simulation.start(aPlan({ settings: { DRY_RUN: "true" }, story }));
  await run.advance(MINUTE);
  expect(run.world.aws.actions).toMatchObject([{ result: "CONTINUE", endedBy: "call" }]);
});
