import { describe, expect } from "vitest";
import { deployment } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP } from "./support/world.ts";

const anonymous = { providerID: "" };

describe.concurrent("a node without providerID", () => {
  scenario("is drained where EC2 vouches for its name, and removed afterwards", async (world) => {
    const leaving = await world.addNode({}, anonymous);
    await world.deploy(deployment("web"));
    await world.addNode();
    const { findings } = await world.fn.invoke({ action: "check" });
    expect(JSON.stringify(findings)).toContain(`no providerID on 1 node (${leaving.node})`);
    expect(await world.sweep()).toMatchObject({ unhealthy: [] });

    world.aws.scaleIn(leaving.id);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    await world.reaches(leaving, undefined);
    await world.fn.idle();
    await world.sweep();
    expect(await world.node(leaving)).toBeUndefined();
  });

  scenario("is left alone where its name is not the instance's", async (world) => {
    const stranger = await world.addNode({}, { ...anonymous, name: "named-by-hand" });
    const leaving = await world.addNode();
    world.aws.scaleIn(leaving.id);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE" });
    expect(world.writes().filter((write) => write.includes(stranger.node))).toEqual([]);
  });

  scenario("passes the gate, and comes back from the warm pool unmarked", async (world) => {
    world.addGroup({ name: GROUP, warmPool: { state: "Running", reuse: true, maxPrepared: 1 } });
    const pooled = world.scaleOut(GROUP, anonymous);
    expect(await world.ending(pooled, "launch")).toMatchObject({ result: "CONTINUE" });
    await world.reaches(pooled, "InService");
    world.aws.scaleIn(pooled.id);
    await world.reaches(pooled, "Warmed:Running");
    expect(await world.isCordoned(pooled)).toBe(true);
    world.aws.setDesired(GROUP, 1);
    await world.reaches(pooled, "InService");
    expect(await world.marks(pooled)).toEqual([]);
  });
});
