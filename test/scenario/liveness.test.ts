import { describe, expect } from "vitest";
import { HOUR } from "../../src/base/clock.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const replacing = { settings: { REPLACE_UNHEALTHY_AFTER: "1s" } };
const neverJoins = { joinMs: Infinity };

const condemned = ({ aws }: World) =>
  aws.calls.filter(({ action }) => action === "autoscaling:SetInstanceHealth").map(({ input }) => input.InstanceId);

async function healthyGroup(world: World, count: number, spec = {}) {
  world.addGroup({ name: GROUP, ...spec });
  return world.addNodes(GROUP, count);
}

/** A missing node counts from the sweep that first missed it. */
async function sweepTwice(world: World) {
  await world.sweep();
  await world.pause(1500);
  return world.sweep();
}

describe.concurrent("an instance in service whose node never joined or has long been dead", () => {
  scenario("is reported, and by default left alone", { alsoInMemory: true }, async (world) => {
    const [dead, ...healthy] = await healthyGroup(world, 9);
    const missing = world.seed(GROUP, {}, neverJoins);
    await world.loseKubelet(dead, HOUR);

    await sweepTwice(world);
    expect(world.log(dead, /warn/)).toMatch(/Ready/);
    expect(world.log(missing, /warn/)).toMatch(/node/);
    expect(world.metric("UnhealthyInstances").at(-1)).toBe(2);
    expect(healthy.map((instance) => world.log(instance)).join("")).toBe("");
    expect(condemned(world)).toEqual([]);
  });

  const longDead = { settings: { REPLACE_UNHEALTHY_AFTER: "10m" } };
  scenario(
    "is replaced through the normal drain after REPLACE_UNHEALTHY_AFTER, also in a small group",
    longDead,
    async (world) => {
      const dead = await world.nodeRunning(deployment("web"));
      const justDied = await world.addNode({}, undefined, "other-workers");
      await world.loseKubelet(dead, HOUR);
      await world.loseKubelet(justDied, 60_000);

      await world.sweep();
      expect(condemned(world)).toEqual([dead.id]);
      expect(await world.ending(dead)).toMatchObject({ result: "CONTINUE" });
      await until("web has been replaced", () => world.runs("web").length === 2);
      await until("the group is whole again", () => world.aws.instancesOf(GROUP, "InService").length === 2);
      expect(world.total("InstancesReplaced")).toBe(1);
    },
  );

  scenario("is replaced one at a time in its group", replacing, async (world) => {
    await healthyGroup(world, 8);
    const missing = [world.seed(GROUP, {}, neverJoins), world.seed(GROUP, {}, neverJoins)];
    world.bootstrap = () => ({ readyMs: Infinity });

    await world.upkeep();
    const { id } = await until("a replacement is launching", () => world.aws.instancesOf(GROUP, "Pending:Wait")[0]);
    await world.logged(world.instance(id), /Ready/);
    await world.pause(1500);
    await world.upkeep();
    expect(condemned(world)).toHaveLength(1);

    await world.instance(id).kubelet.setReady(true);
    await world.sweepUntil("the second follows", () => condemned(world).length === 2);
    expect(condemned(world).sort()).toEqual(missing.map(({ id }) => id));
  });

  scenario("is not replaced while more than a fifth of its group is unhealthy", replacing, async (world) => {
    const [first, second] = await healthyGroup(world, 5);
    await world.loseKubelet(first, HOUR);
    await world.loseKubelet(second, HOUR);

    await sweepTwice(world);
    expect(world.metric("UnhealthyInstances").at(-1)).toBe(2);
    expect(condemned(world)).toEqual([]);
  });

  scenario(
    "is not replaced when the cluster cannot be asked",
    { ...replacing, breakableLink: true, expectsFailures: true },
    async (world) => {
      const [dead] = await healthyGroup(world, 2);
      await world.loseKubelet(dead, HOUR);
      world.link.cut();

      await sweepTwice(world);
      expect(condemned(world)).toEqual([]);
      expect(world.total("SweepErrors")).toBeGreaterThan(0);
    },
  );
});

describe.concurrent("an instance that is not in service", () => {
  scenario("is never replaced for its node: pooled, on standby or still launching", replacing, async (world) => {
    world.addGroup({ name: "pooled", warmPool: { state: "Stopped", maxPrepared: 1 } });
    world.seed("pooled", { pooled: true }, neverJoins);
    world.addGroup({ name: "standby" });
    const { id } = world.seed("standby", {}, neverJoins);
    const standby = { AutoScalingGroupName: "standby", InstanceIds: [id], ShouldDecrementDesiredCapacity: true };
    world.aws.perform("autoscaling:EnterStandby", standby);
    world.addGroup({ name: "launching", hooks: [{ name: "other-launch", transition: "launch" }] });
    await world.reaches(world.scaleOut("launching", neverJoins), "Pending:Wait");

    await sweepTwice(world);
    expect([condemned(world), world.total("UnhealthyInstances")]).toEqual([[], 0]);
  });

  scenario("by EC2's word, though Auto Scaling lists it, is no error and not unhealthy", replacing, async (world) => {
    const [shuttingDown, unknown] = await healthyGroup(world, 3);
    for (const instance of [shuttingDown, unknown]) await world.loseKubelet(instance, HOUR);
    world.aws.makeGhost(shuttingDown.id, "shutting-down");
    world.aws.makeGhost(unknown.id, "unknown");

    expect(await sweepTwice(world)).toMatchObject({ errors: [] });
    expect([condemned(world), world.total("UnhealthyInstances"), world.log(undefined, /warn|error/)]).toEqual([
      [],
      0,
      "",
    ]);
  });
});
