import { describe, expect } from "vitest";
import { MINUTE } from "../../src/base/clock.ts";
import { until } from "../sandbox/until.ts";
import { budget, deployment } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import type { World } from "./support/world.ts";

/** A drain half done: `web` has left, and a budget holds `db`. */
async function midDrain(world: World) {
  const leaving = await world.nodeRunning(deployment("web"), deployment("db"), budget("db", { minAvailable: 1 }));
  world.aws.scaleIn(leaving.id);
  await until("web has left", () => world.runs("web")[0].end);
  await world.logged(leaving, /db-.*budget/i);
  return leaving;
}

describe.concurrent("a drain survives", () => {
  scenario("its function being killed", { expectsFailures: true }, async (world) => {
    const leaving = await midDrain(world);
    await world.fn.invocations[0].environment.kill();
    await world.relaxBudget("db");

    // A dead holder's Lease is free within 30 s, so the very next sweep must get it.
    world.skipAhead(31_000);
    await world.sweep();
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", endedBy: "call", stillRunning: [] });
    await world.fn.idle();
    expect(await world.leases()).toEqual([]);
  });

  scenario("a restart of the API server", async (world) => {
    const leaving = await midDrain(world);
    await world.cluster.killApiServer();
    await world.expectHeld(leaving);
    await world.cluster.startApiServer();
    expect(world.runs("db")[0].signalledAt).toBeUndefined();

    await world.relaxBudget("db");
    expect(await world.answerTo(world.action(leaving).event)).toMatchObject({
      outcome: "completed",
      result: "CONTINUE",
    });
    expect(await world.ending(leaving)).toMatchObject({ stillRunning: [] });
  });

  scenario("a process that was frozen until its connections were dead", { breakableLink: true }, async (world) => {
    const leaving = await world.nodeRunning(deployment("web", { replicas: 2 }));
    await world.sweep();
    world.link.forgetConnections();
    world.awsServer.dropConnections();
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(world.fn.invocations[1].cold).toBe(false);
    expect(world.log(undefined, /warn|error/)).toBe("");
  });

  scenario("a process that freezes in the middle of it, and wakes after a sweep has finished it", async (world) => {
    const leaving = await midDrain(world);
    const [frozen] = world.fn.invocations;
    frozen.environment.freeze();
    await world.relaxBudget("db");
    world.skipAhead(MINUTE);
    await world.sweep();
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    const moved = await until("db runs elsewhere", () => world.runs("db")[1]);

    frozen.environment.thaw();
    await world.fn.idle();
    expect(frozen.result.answer.outcome).not.toBe("completed");
    expect([world.total("Drains"), moved.signalledAt, await world.leases()]).toEqual([1, undefined, []]);
  });
});
