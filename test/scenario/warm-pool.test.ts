import { describe, expect } from "vitest";
import { LAUNCH_HOOK, TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import type { Instance } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/until.ts";
import { deployment, pod } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const everywhere = { alsoInMemory: true };
const POOL_STATES = ["Stopped", "Hibernated", "Running"];

/** A group of one instance in all, which is either in service or in the pool. */
const addPooledGroup = (world: World, state = "Stopped", spec = {}) =>
  world.addGroup({ name: GROUP, warmPool: { state, reuse: true, maxPrepared: 1 }, ...spec });

async function warmingUp(world: World) {
  const { id } = await until("an instance is warming up", () => world.aws.instancesOf(GROUP, "Warmed:Pending:Wait")[0]);
  return world.instance(id);
}

async function scaleIntoPool(world: World, instance: Instance) {
  world.aws.scaleIn(instance.id);
  await until("it rests in the pool", () =>
    /^Warmed:(Stopped|Hibernated|Running)$/.test(world.aws.stateOf(instance.id)),
  );
  await world.fn.idle();
}

/** Runs `story` once with events, and once with nothing but sweeps. `nudge` is a sweep in the second case. */
function bothWays(name: string, options: object, story: (world: World, nudge: () => void) => Promise<void>) {
  scenario(name, options, (world) => story(world, () => {}));
  scenario(`${name}, by the sweep alone`, { ...options, alsoInMemory: false }, (world) => {
    world.loseEvents();
    return story(world, () => world.fn.start({ action: "sweep" }));
  });
}

describe.concurrent("a new instance on its way into the pool", () => {
  bothWays(
    "is cordoned as it registers, and stopped only once it is Ready and empty",
    everywhere,
    async (world, nudge) => {
      world.bootstrap = () => ({ readyMs: Infinity });
      addPooledGroup(world);
      const instance = await warmingUp(world);
      nudge();
      await world.cordoned(instance);
      await world.create(pod("stray", { stopMs: 1500, spec: { nodeName: instance.node, hostNetwork: true } }));
      await world.logged(instance, /Evicted pod \S+stray/);
      await world.expectHeld(instance, "launch");

      await instance.kubelet.setReady(true);
      expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      await world.reaches(instance, "Warmed:Stopped");
      expect(await world.isCordoned(instance)).toBe(true);
    },
  );

  const warmUp = { settings: { WARM_UP_TIMEOUT: "4s" } };
  scenario("that does not join is let go after WARM_UP_TIMEOUT, and joins when it is woken", warmUp, async (world) => {
    world.bootstrap = () => ({ joinsWhileWarming: false });
    addPooledGroup(world);
    const instance = await warmingUp(world);
    const warmed = await world.ending(instance, "launch");
    expect(warmed.result).toBe("CONTINUE");
    expect(warmed.endedAt - warmed.startedAt).toBeGreaterThanOrEqual(3000);
    await world.reaches(instance, "Warmed:Stopped");

    world.scaleOut(GROUP);
    await world.reaches(instance, "InService");
    expect(await world.marks(instance)).toEqual([]);
  });

  scenario("may complete the hook itself, and is then served at once when it is woken", async (world) => {
    world.bootstrap = () => ({ joinsWhileWarming: false });
    addPooledGroup(world);
    const instance = await warmingUp(world);
    await world.logged(instance, /./);
    world.aws.perform("autoscaling:CompleteLifecycleAction", {
      AutoScalingGroupName: GROUP,
      LifecycleHookName: LAUNCH_HOOK.name,
      InstanceId: instance.id,
      LifecycleActionResult: "CONTINUE",
    });
    await world.reaches(instance, "Warmed:Stopped");

    world.scaleOut(GROUP);
    world.sweepEvery(5000);
    await world.reaches(instance, "InService");
    await until("no mark of ours is on it", async () => (await world.marks(instance)).length === 0);
  });
});

describe.concurrent("a reused instance", () => {
  for (const state of POOL_STATES) {
    bothWays(
      `goes into a ${state.toLowerCase()} pool drained, and comes back schedulable`,
      {},
      async (world, nudge) => {
        addPooledGroup(world, state);
        const instance = await world.addNode();
        await world.deploy(deployment("web", { replicas: 2 }));
        const { uid } = (await world.node(instance)).metadata;
        world.aws.scaleIn(instance.id);
        nudge();
        expect(await world.ending(instance)).toMatchObject({
          result: "CONTINUE",
          destination: "WarmPool",
          stillRunning: [],
        });
        await world.reaches(instance, `Warmed:${state}`);
        await world.fn.idle();
        if (state === "Stopped") await world.sweepUntil("its Node is gone", async () => !(await world.node(instance)));
        else {
          await world.sweep();
          expect((await world.node(instance)).metadata.uid).toBe(uid);
          expect(await world.marks(instance)).toEqual(expect.arrayContaining(["cordon", "node-drainer/marks"]));
        }

        world.scaleOut(GROUP);
        await world.reaches(instance, "Pending:Wait");
        nudge();
        expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE", origin: "WarmPool" });
        expect(await world.marks(instance)).toEqual([]);
        await until("web runs on it again", () => instance.kubelet.running().length === 2);
      },
    );
  }

  for (const state of ["Stopped", "Hibernated"]) {
    scenario(`is not let out of a ${state.toLowerCase()} pool on a Ready from before`, async (world) => {
      addPooledGroup(world, state);
      const instance = await world.addNode();
      await scaleIntoPool(world, instance);
      world.scaleOut(GROUP, { joinMs: Infinity });
      await world.reaches(instance, "Pending:Wait");
      await world.expectHeld(instance, "launch");
      expect((await world.node(instance)).status.conditions).toContainEqual(
        expect.objectContaining({ type: "Ready", status: "True" }),
      );
      expect(await world.isCordoned(instance)).toBe(true);

      await instance.kubelet.join();
      expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE" });
    });
  }

  scenario("keeps a person's cordon, with a warning", async (world) => {
    addPooledGroup(world);
    const instance = await world.addNode();
    await world.cordonByHand(instance);
    await scaleIntoPool(world, instance);
    await world.sweep();
    world.scaleOut(GROUP);
    await world.reaches(instance, "InService");
    await world.fn.idle();

    expect(await world.marks(instance)).toEqual(["cordon"]);
    expect(world.log(instance, /warn/)).toMatch(/cordon/);
  });

  scenario(
    "loses the cordon and taints of cluster-autoscaler's scale-down, and no others",
    everywhere,
    async (world) => {
      addPooledGroup(world);
      const own = { key: "example.com/gpu", effect: "NoSchedule" };
      const instance = await world.addNode({}, { taints: [own] });
      const value = `${Math.floor(Date.now() / 1000)}`;
      const theirs = [
        { key: "DeletionCandidateOfClusterAutoscaler", value, effect: "PreferNoSchedule" },
        { key: "ToBeDeletedByClusterAutoscaler", value, effect: "NoSchedule" },
      ];
      const scaleDown = ({ spec }) => ({ spec: { unschedulable: true, taints: [...spec.taints, ...theirs] } });
      await world.kube.change(`/api/v1/nodes/${instance.node}`, scaleDown, { fieldManager: "cluster-autoscaler" });
      await scaleIntoPool(world, instance);
      world.scaleOut(GROUP);
      await world.reaches(instance, "InService");

      expect(await world.marks(instance)).toEqual([]);
      const { taints } = (await world.node(instance)).spec;
      expect(taints.filter(({ key }) => !key.startsWith("node.kubernetes.io/"))).toEqual([own]);
    },
  );

  scenario("is uncordoned by the sweep where the group has no launch hook", async (world) => {
    addPooledGroup(world, "Stopped", { hooks: [TERMINATE_HOOK] });
    const instance = await world.addNode();
    await scaleIntoPool(world, instance);
    const bootOf = async () => (await world.node(instance)).status.nodeInfo.bootID;
    const before = await bootOf();
    world.scaleOut(GROUP);
    await world.reaches(instance, "InService");
    await until("its kubelet is back", async () => (await bootOf()) !== before);
    expect(await world.isCordoned(instance)).toBe(true);

    await world.sweep();
    expect(await world.marks(instance)).toEqual([]);
  });

  scenario("comes back also where its Node was deleted in between", async (world) => {
    addPooledGroup(world);
    const instance = await world.addNode();
    await scaleIntoPool(world, instance);
    await world.kube.delete(`/api/v1/nodes/${instance.node}`);
    world.scaleOut(GROUP);

    expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE" });
    expect(await world.marks(instance)).toEqual([]);
  });

  bothWays("is drained when it is terminated from a running pool, and its Node removed", {}, async (world, nudge) => {
    addPooledGroup(world, "Running");
    const instance = await world.addNode();
    world.aws.scaleIn(instance.id);
    nudge();
    await world.reaches(instance, "Warmed:Running");
    await world.fn.idle();
    await world.deploy(pod("stray", { stopMs: 1500, spec: { nodeName: instance.node } }));
    world.aws.setWarmPool(GROUP, { maxPrepared: 0 });
    await until("it is leaving the pool", () => world.action(instance).origin === "WarmPool");
    nudge();

    expect(await world.ending(instance)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(world.runs("stray")).toMatchObject([{ end: "stopped" }]);
    await world.reaches(instance, undefined);
    await world.fn.idle();
    nudge();
    await until("its Node is gone", async () => !(await world.node(instance)));
  });
});

describe.concurrent("an instance that entered the pool before the hooks existed", () => {
  bothWays("comes into service like any other", {}, async (world, nudge) => {
    addPooledGroup(world, "Stopped", { hooks: [] });
    const instance = world.seed(GROUP, { pooled: true });
    for (const hook of [LAUNCH_HOOK, TERMINATE_HOOK]) world.aws.putHook(GROUP, hook);
    world.scaleOut(GROUP);
    await world.reaches(instance, "Pending:Wait");
    nudge();

    await world.reaches(instance, "InService");
    expect(world.aws.actions).toMatchObject([{ result: "CONTINUE", endedBy: "call" }]);
    expect(await world.marks(instance)).toEqual([]);
  });
});

describe.concurrent("an instance whose root volume is replaced", () => {
  bothWays("is drained, gated when it is back, and then free of our marks", {}, async (world, nudge) => {
    const instance = await world.nodeRunning(deployment("web", { replicas: 2 }));
    world.bootstrap = () => ({ joinMs: Infinity });
    world.aws.replaceRootVolume(instance.id);
    nudge();
    expect(await world.ending(instance)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    await world.reaches(instance, "Pending:Wait");
    nudge();
    await world.expectHeld(instance, "launch");
    expect(await world.isCordoned(instance)).toBe(true);

    await instance.kubelet.join();
    expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE" });
    expect(await world.marks(instance)).toEqual([]);
  });
});
