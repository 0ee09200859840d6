import { describe, expect } from "vitest";
import { shippedManifest } from "../sandbox/manifests.ts";
import { until } from "../sandbox/until.ts";
import { claimedVolume, deployment, mounting, statefulSet } from "../sandbox/workloads.ts";
import { watchForGaps } from "./support/gaps.ts";
import { scenario } from "./support/scenario.ts";

const everywhere = { alsoInMemory: true };

describe.concurrent("a workload with no budget keeps a Ready pod", () => {
  scenario("when all its pods are on the leaving node", everywhere, async (world) => {
    const leaving = await world.nodeRunning(
      deployment("pair", { replicas: 2, startMs: 1500 }),
      deployment("six", { replicas: 6, startMs: 3000 }),
      statefulSet("db", { replicas: 2, startMs: 2000 }),
    );
    const dark = await watchForGaps(world);
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect([...dark]).toEqual([]);
    const firstElsewhere = world.runs("six")[6].startedAt;
    expect(world.runs("six", leaving).filter(({ signalledAt }) => signalledAt < firstElsewhere)).toHaveLength(5);
  });

  scenario("when two nodes of different groups leave at once, each with one replica", everywhere, async (world) => {
    const leaving = [await world.addNode(), await world.addNode({}, undefined, "others")];
    const apart = { labelSelector: { matchLabels: { app: "web" } }, topologyKey: "kubernetes.io/hostname" };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
    await world.deploy(deployment("web", { replicas: 2, startMs: 1500, spec: { affinity } }));
    await world.addNode();
    const dark = await watchForGaps(world);
    for (const { id } of leaving) world.aws.scaleIn(id);

    for (const each of leaving)
      expect(await world.ending(each)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect([...dark]).toEqual([]);
  });

  scenario("when the other nodes are full, until an autoscaler adds one for the Pending pod", async (world) => {
    const leaving = await world.addNode();
    await world.deploy(deployment("web", { replicas: 2 }));
    await world.addNode({}, { maxPods: 0 });
    const dark = await watchForGaps(world);
    world.aws.scaleIn(leaving.id);
    await until("a pod is Pending", async () => (await world.pods("web")).some(({ spec }) => !spec.nodeName));
    await world.logged(leaving, /stays until Deployment .*web has a Ready pod/);
    await world.expectHeld(leaving);

    await world.addNode();
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect([...dark]).toEqual([]);
  });
});

describe.concurrent("a single replica", () => {
  scenario("that goes dark is named in the log, in its own namespace and in a metric", async (world) => {
    const leaving = await world.nodeRunning(deployment("api", { startMs: 5000 }));
    await watchForGaps(world);
    world.aws.scaleIn(leaving.id);
    await world.ending(leaving);

    const [event] = await until("the Event is posted", async () => {
      const events = await world.kube.list(`/apis/events.k8s.io/v1/namespaces/${world.namespace}/events`);
      const ours = events.filter(({ reason }) => reason === "NoReadyPod");
      return ours.length > 0 && ours;
    });
    expect(event).toMatchObject({ type: "Warning", regarding: { kind: "Deployment", name: "api" } });
    await world.logged(leaving, /api has no Ready pod .* it has a single replica/);
    await until("it is counted", () => world.total("WorkloadsDown") === 1);
  });

  scenario(
    "is replaced first under KEEP_SERVING=all, unless only one node can mount its volume",
    { settings: { KEEP_SERVING: "all" } },
    async (world) => {
      const [, binding] = await world.create(...shippedManifest("rbac-replace-first.yaml"));
      world.onClose(() =>
        world.kube.delete(`/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/${binding.metadata.name}`),
      );
      const leaving = await world.nodeRunning(
        deployment("api", { startMs: 1000 }),
        ...claimedVolume("disk", { namespace: world.namespace }),
        deployment("wiki", { spec: mounting("disk") }),
      );
      const dark = await watchForGaps(world);
      world.aws.scaleIn(leaving.id);

      expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      expect([...dark]).toEqual(["wiki"]);
      expect(world.writes().filter((write) => write.includes("deployments"))).toEqual(["patch deployments api"]);
    },
  );
});
