import { describe, expect } from "vitest";
import { AVOID_TAINT } from "../../src/state/marks.ts";
import { TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { allowNoLeases, freezeNodes, hangWebhooks } from "./support/admission.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const withPolicies = { sinceMinor: 30 };

async function expectDrained(world: World, leaving) {
  world.aws.scaleIn(leaving.id);
  expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  expect(world.runs("web", leaving).map(({ end }) => end)).toEqual(["stopped"]);
}

async function expectRemoved(world: World, leaving) {
  await until("the machine is gone", () => leaving.machine.state === "terminated");
  await world.sweepUntil("the Node is removed", async () => !(await world.node(leaving)));
}

describe.concurrent("a node is drained", () => {
  scenario("past two webhooks in a row that hang for 15 s each on Nodes", async (world) => {
    const leaving = await world.nodeRunning(deployment("web"));
    await hangWebhooks(world, leaving, "nodes", { mutating: 15, validating: 15 });
    await expectDrained(world, leaving);
  });

  scenario("past a webhook that hangs for 30 s on evictions", async (world) => {
    const leaving = await world.nodeRunning(deployment("web"));
    await hangWebhooks(world, leaving, "pods/eviction", { validating: 30 });
    await expectDrained(world, leaving);
  });

  const oneAtATime = { settings: { MAX_CONCURRENT_DRAINS: "1" } };
  scenario("without its lock and its turn where a quota allows no Lease", oneAtATime, async (world) => {
    const leaving = await world.nodeRunning(deployment("web"));
    await allowNoLeases(world);
    await expectDrained(world, leaving);
    expect(world.log(leaving, /warn/)).toMatch(/without the lock.*exceeded quota/);
  });

  scenario("and removed where the function's namespace is deleted", async (world) => {
    const leaving = await world.nodeRunning(deployment("web"));
    await world.kube.delete("/api/v1/namespaces/node-drainer");
    await until("it is gone", async () => !(await world.kube.get("/api/v1/namespaces/node-drainer")));
    await expectDrained(world, leaving);
    expect(world.log(leaving, /warn/)).toMatch(/without the lock/);
    await expectRemoved(world, leaving);
  });

  scenario("on a Spot warning, and removed, where a policy freezes its labels", withPolicies, async (world) => {
    world.addGroup({ name: GROUP, spot: true });
    const spot = await world.nodeRunning(deployment("web"));
    const lift = await freezeNodes(world, "metadata.labels");
    expect(await world.answerTo(world.aws.interruptSpot(spot.id))).toMatchObject({ outcome: "drained" });
    expect([spot.kubelet.running(), await world.marks(spot)]).toEqual([
      [],
      ["cordon", "node-drainer/marks", AVOID_TAINT],
    ]);
    expect(world.log(spot, /warn/)).toMatch(/Draining without our label.*labels is frozen/);
    world.aws.scaleIn(spot.id);
    await expectRemoved(world, spot);
    await lift();
  });

  scenario("and restored where a policy freezes its labels and annotations", withPolicies, async (world) => {
    world.addGroup({
      name: GROUP,
      hooks: [TERMINATE_HOOK],
      warmPool: { state: "Running", reuse: true, maxPrepared: 1 },
    });
    const instance = await world.addNode();
    await world.deploy(deployment("web"));
    const lift = await freezeNodes(world, "metadata.labels", "metadata.annotations");
    await expectDrained(world, instance);
    expect(await world.marks(instance)).toEqual(["cordon"]);
    await world.reaches(instance, "Warmed:Running");

    world.scaleOut(GROUP);
    await world.sweepUntil("it is uncordoned", async () => !(await world.isCordoned(instance)));
    await lift();
  });
});
