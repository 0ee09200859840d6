import { describe, expect } from "vitest";
import { until } from "../sandbox/until.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const everywhere = { alsoInMemory: true };

/** A new instance, waiting at the launch hook. */
async function launch(world: World, bootstrap: object, groupSpec = {}) {
  world.addGroup({ name: GROUP, ...groupSpec });
  const instance = world.scaleOut(GROUP, bootstrap);
  await world.reaches(instance, "Pending:Wait");
  return instance;
}

describe.concurrent("a new instance", () => {
  scenario("goes into service only once its node is Ready and rid of start-up taints", everywhere, async (world) => {
    const startupTaints = [
      "node.cloudprovider.kubernetes.io/uninitialized",
      "s3.csi.aws.com/agent-not-ready",
      "node.cilium.io/agent-not-ready",
    ];
    const instance = await launch(world, {
      joinMs: Infinity,
      readyMs: Infinity,
      startupTaints,
      startupTaintsMs: Infinity,
    });
    await world.logged(instance, /./);
    await instance.kubelet.join();
    await world.expectHeld(instance, "launch");
    await instance.kubelet.setReady(true);
    await world.expectHeld(instance, "launch");

    await instance.kubelet.removeStartupTaints();
    expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE" });
    await world.fn.idle();
    expect([await world.marks(instance), await world.leases(), world.total("Launches")]).toEqual([[], [], 1]);
  });

  scenario(
    "is not held by its owner's permanent taints, nor by an unusual name or a late providerID",
    async (world) => {
      const taints = [{ key: "example.com/gpu", value: "true", effect: "NoSchedule" }];
      const instance = await launch(world, { name: "gpu-7", taints, providerID: "" });
      await until("it has registered", () => world.node(instance));
      await world.expectHeld(instance, "launch");
      await world.kube.patch("/api/v1/nodes/gpu-7", { spec: { providerID: instance.machine.providerId } });

      expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE" });
      expect((await world.node(instance)).spec.taints).toEqual(taints);
    },
  );

  scenario("is gated by the sweep alone", async (world) => {
    world.loseEvents();
    const instance = await launch(world, { readyMs: Infinity });
    const sweep = world.sweep();
    await world.logged(instance, /Ready/);
    expect(world.action(instance).endedAt).toBeUndefined();

    await instance.kubelet.setReady(true);
    await sweep;
    expect(world.action(instance)).toMatchObject({ result: "CONTINUE" });
  });
});

describe.concurrent("a launch that reaches READY_TIMEOUT", () => {
  const soon = { settings: { READY_TIMEOUT: "6s" } };

  scenario("is abandoned on time, saying that the node never registered", soon, async (world) => {
    const instance = await launch(world, { joinMs: Infinity }, { suspended: ["Launch"] });

    const ending = await world.ending(instance, "launch");
    expect(ending.result).toBe("ABANDON");
    expect(ending.endedAt - ending.startedAt).toBeGreaterThanOrEqual(5000);
    expect(await world.answerTo(ending.event)).toMatchObject({ reason: expect.stringMatching(/register/) });
    expect(world.total("LaunchesAbandoned")).toBe(1);
  });

  scenario("is abandoned with the message of the node's condition", soon, async (world) => {
    const instance = await launch(world, { readyMs: Infinity, notReadyMessage: "PLEG is not healthy" });

    const ending = await world.ending(instance, "launch");
    expect(ending.result).toBe("ABANDON");
    expect((await world.answerTo(ending.event)).reason).toContain("PLEG is not healthy");
  });

  scenario("continues if the cluster could not be asked", { ...soon, breakableLink: true }, async (world) => {
    world.link.cut();
    const instance = await launch(world, { readyMs: Infinity });

    const ending = await world.ending(instance, "launch");
    expect(ending.result).toBe("CONTINUE");
    expect(ending.endedAt - ending.startedAt).toBeGreaterThanOrEqual(5000);
  });

  scenario(
    "again and again is reported once, with the template version",
    { settings: { READY_TIMEOUT: "4s" } },
    async (world) => {
      world.bootstrap = () => ({ readyMs: Infinity });
      world.addGroup({ name: GROUP });
      for (let version = 2; version <= 7; version++) world.aws.newTemplateVersion(GROUP);
      world.aws.setDesired(GROUP, 2);

      await until("four launches have failed", () => world.total("LaunchesAbandoned") >= 4);
      world.aws.perform("autoscaling:SuspendProcesses", { AutoScalingGroupName: GROUP, ScalingProcesses: ["Launch"] });
      await until("it has been reported", () => world.total("LaunchesFailing"));
      await world.pause();
      expect(world.total("LaunchesFailing")).toBe(1);
      expect(world.log(undefined, /warn|error/).match(/^.*version 7\b/gm)).toHaveLength(1);
    },
  );
});
