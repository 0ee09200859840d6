import { describe, expect } from "vitest";
import type { Instance } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/until.ts";
import { budget, deployment, pod } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const everywhere = { alsoInMemory: true };
const AVOID = "status-taint.cluster-autoscaler.kubernetes.io/node-drainer";
const neverStops = { stopMs: Infinity, graceSeconds: 600 };

/** A warning that was sent so long ago that only `secondsLeft` of its two minutes remain. */
function lateWarning(world: World, { id }: Instance, secondsLeft: number) {
  const { delivers } = world;
  world.loseEvents();
  const warning = world.aws.interruptSpot(id, { dies: false });
  world.delivers = delivers;
  return { ...warning, time: new Date(Date.now() + (secondsLeft - 120) * 1000).toISOString() };
}

describe.concurrent("the warning of an interruptible Capacity Reservation", () => {
  scenario("is drained like Spot's, but only for an instance that EC2 says is in one", async (world) => {
    const reserved = await world.addNode({ reclaimable: true });
    await world.deploy(pod("training", { annotations: { "karpenter.sh/do-not-disrupt": "true" } }));
    const onDemand = await world.addNode();

    const forged = await world.answerTo(world.aws.reclaimReservation(onDemand.id));
    expect(forged).toMatchObject({ outcome: "ignored", reason: expect.stringContaining("no interruptible") });
    expect(await world.answerTo(world.aws.reclaimReservation(reserved.id))).toMatchObject({ outcome: "drained" });
    expect([reserved.machine.state, reserved.kubelet.running()]).toEqual(["running", []]);
    expect([await world.isCordoned(reserved), await world.isCordoned(onDemand)]).toEqual([true, false]);
  });
});

describe.concurrent("a Spot interruption", () => {
  const oneAtATime = { settings: { MAX_CONCURRENT_DRAINS: "1" } };
  scenario("is drained at once, ahead of the queue and of work that must finish", oneAtATime, async (world) => {
    const slow = await world.addNode({}, undefined, "on-demand");
    await world.deploy(pod("slow", neverStops));
    world.aws.scaleIn(slow.id);
    await world.signalled("slow");
    world.addGroup({ name: GROUP, spot: true });
    const spot = await world.nodeRunning(
      deployment("web"),
      pod("training", { annotations: { "karpenter.sh/do-not-disrupt": "true" } }),
    );

    const warning = world.aws.interruptSpot(spot.id);
    expect(await world.answerTo(warning)).toMatchObject({ outcome: "drained", instanceId: spot.id });
    expect([spot.machine.state, spot.kubelet.running(), await world.isCordoned(spot)]).toEqual(["running", [], true]);
    expect(world.action(slow).endedAt).toBeUndefined();
  });

  scenario(
    "signals the pods that a budget holds before the machine dies, but not sooner than it must",
    everywhere,
    async (world) => {
      world.addGroup({ name: GROUP, spot: true });
      const spot = await world.nodeRunning(deployment("db", { graceSeconds: 5 }), budget("db", { minAvailable: 1 }));
      const warning = lateWarning(world, spot, 16);
      const death = Date.parse(warning.time) + 120_000;

      expect(await world.fn.invoke(warning)).toMatchObject({ outcome: "drained" });
      const [db] = world.runs("db");
      expect(db.end).toBe("stopped");
      expect(death - db.signalledAt).toBeGreaterThan(0);
      expect(death - db.signalledAt).toBeLessThanOrEqual(12_000);
    },
  );

  scenario("of a machine that is still starting keeps pods off its node when that joins", async (world) => {
    world.addGroup({ name: GROUP, spot: true, hooks: [] });
    const spot = world.scaleOut(GROUP, { joinMs: Infinity });
    await world.reaches(spot, "InService");
    const warning = world.aws.interruptSpot(spot.id);
    await world.pause();
    await spot.kubelet.join();

    expect(await world.answerTo(warning)).toMatchObject({ outcome: "drained" });
    expect(await world.isCordoned(spot)).toBe(true);
  });

  scenario("is joined by the terminate hook that follows", async (world) => {
    world.addGroup({ name: GROUP, spot: true });
    const spot = await world.nodeRunning(deployment("web", { stopMs: Infinity, graceSeconds: 90 }));
    world.aws.interruptSpot(spot.id);
    const web = await world.signalled("web");
    world.aws.scaleIn(spot.id);
    await world.expectHeld(spot);

    world.kubelets.exit(web);
    expect(await world.ending(spot)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(world.writes().filter((write) => write.includes("pods"))).toHaveLength(1);
  });

  scenario("of an instance in another cluster's group changes nothing", async (world) => {
    world.addGroup({ name: GROUP, spot: true, tags: { "kubernetes.io/cluster/other": "owned" } });
    const theirs = await world.nodeRunning(deployment("web"));

    expect(await world.answerTo(world.aws.interruptSpot(theirs.id))).toMatchObject({ outcome: "ignored" });
    expect(world.writes()).toEqual([]);
  });

  scenario("that is replayed long after its deadline changes nothing", async (world) => {
    world.addGroup({ name: GROUP, spot: true });
    const survivor = await world.nodeRunning(deployment("web"));

    expect(await world.fn.invoke(lateWarning(world, survivor, -3600))).toMatchObject({ outcome: "ignored" });
    expect(world.writes()).toEqual([]);
  });

  scenario("that never comes has its marks undone well after the deadline, and not before", async (world) => {
    world.addGroup({ name: GROUP, spot: true });
    const survivor = await world.nodeRunning(deployment("web"));
    await world.answerTo(world.aws.interruptSpot(survivor.id, { dies: false }));
    await world.sweep();
    expect(await world.isCordoned(survivor)).toBe(true);

    world.skipAhead(20 * 60_000);
    await world.sweep();
    expect([await world.marks(survivor), await world.leases()]).toEqual([[], []]);
  });
});

describe.concurrent("a rebalance recommendation or a scheduled event", () => {
  scenario(
    "makes new pods prefer other nodes, and under `avoid` evicts nothing",
    { sinceMinor: 23, settings: { ON_MAINTENANCE_NOTICE: "avoid" } },
    async (world) => {
      world.addGroup({ name: GROUP, spot: true });
      const [risky, retiring] = await world.addNodes(GROUP, 2);
      await world.deploy(deployment("old", { replicas: 2 }));
      const safe = await world.addNode();
      await world.answerTo(world.aws.recommendRebalance(risky.id));
      await world.answerTo(world.aws.scheduleMaintenance([retiring.id], { byArn: true }));
      await world.sweep();

      for (const instance of [risky, retiring]) {
        expect((await world.node(instance)).spec).toMatchObject({
          taints: [{ key: AVOID, effect: "PreferNoSchedule" }],
        });
        expect(await world.isCordoned(instance)).toBe(false);
      }
      await world.deploy(deployment("new", { replicas: 3 }));
      expect(world.runs("new", safe)).toHaveLength(3);
      expect(world.runs("old").filter(({ signalledAt }) => signalledAt)).toEqual([]);

      world.aws.endMaintenance(retiring.id);
      await world.sweep();
      expect(await world.marks(retiring)).toEqual([]);
      expect(await world.marks(risky)).toContain(AVOID);
    },
  );

  scenario("that EC2 does not bear out changes nothing", async (world) => {
    const instance = await world.addNode();
    world.loseEvents();
    const cancelled = world.aws.scheduleMaintenance([instance.id]);
    world.aws.endMaintenance(instance.id);

    await world.fn.invoke(cancelled);
    await world.fn.invoke(world.aws.recommendRebalance(instance.id));
    expect(world.writes()).toEqual([]);
  });

  scenario("of maintenance has the group replace its instances ahead of time, one at a time", async (world) => {
    world.addGroup({ name: GROUP });
    const retiring = await world.addNodes(GROUP, 2);
    await world.deploy(deployment("web", { replicas: 2 }));
    world.aws.scheduleMaintenance(retiring.map(({ id }) => id));
    world.sweepEvery(2000);

    const endings = await Promise.all(retiring.map((instance) => world.ending(instance)));
    const [first, second] = endings.sort((a, b) => a.startedAt - b.startedAt);
    expect(endings).toMatchObject(Array(2).fill({ result: "CONTINUE", stillRunning: [] }));
    expect(second.startedAt).toBeGreaterThanOrEqual(first.endedAt);
    await until("the group is whole again", () => world.aws.instancesOf(GROUP, "InService").length === 2);
  });
});
