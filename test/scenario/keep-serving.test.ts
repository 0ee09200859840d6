import { describe, expect } from "vitest";
import { until } from "../sandbox/until.ts";
import { budget, claimedVolume, deployment, mounting, statefulSet } from "../sandbox/workloads.ts";
import { watchForGaps } from "./support/gaps.ts";
import { permitSuccessorFirst } from "./support/permit.ts";
import { scenario } from "./support/scenario.ts";
import { isReadyPod } from "./support/world.ts";

const everywhere = { alsoInMemory: true };

describe.concurrent("a workload with no budget keeps a Ready pod", () => {
  scenario("when all its pods are on the leaving node", async (world) => {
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
    expect(world.runs("six", leaving).filter(({ signalledAt }) => signalledAt < firstElsewhere)).toHaveLength(2);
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

  scenario("is replaced first, unless only one node can mount its volume", { sinceMinor: 30 }, async (world) => {
    await permitSuccessorFirst(world);
    const leaving = await world.nodeRunning(
      deployment("api", { startMs: 1000 }),
      ...claimedVolume("disk", { namespace: world.namespace }),
      deployment("wiki", { spec: mounting("disk") }),
    );
    const dark = await watchForGaps(world);
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect([...dark]).toEqual(["wiki"]);
    expect(world.writes().filter((write) => write.startsWith("patch ") && !write.includes("nodes"))).toEqual([
      `patch pods ${world.runs("api")[0].name}`,
    ]);
  });
});

describe.concurrent("a drain keeps to the workload's own pace", () => {
  const fewestReady = async (world, app: string) => {
    const ready = new Set<string>();
    const seen = { fewest: Number.POSITIVE_INFINITY };
    const stop = world.kube.follow(`/api/v1/namespaces/${world.namespace}/pods`, {}, (pod, gone) => {
      const { uid, labels, deletionTimestamp } = pod.metadata;
      if (labels.app === app && !gone && !deletionTimestamp && isReadyPod(pod)) ready.add(uid);
      else if (ready.delete(uid)) seen.fewest = Math.min(seen.fewest, ready.size);
    });
    world.onClose(stop);
    const all = (await world.pods(app)).length;
    await until("every pod is Ready", () => ready.size === all);
    return seen;
  };

  scenario("under maxUnavailable: 0, of a Deployment or a budget", { sinceMinor: 30 }, async (world) => {
    await permitSuccessorFirst(world);
    const strict = deployment("strict", { replicas: 2, startMs: 500 });
    strict.spec.strategy = { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } };
    const leaving = await world.nodeRunning(
      strict,
      deployment("db", { replicas: 2 }),
      budget("db", { maxUnavailable: 0 }),
    );
    const seen = [await fewestReady(world, "strict"), await fewestReady(world, "db")];
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(seen).toEqual([{ fewest: 2 }, { fewest: 2 }]);
    expect(world.writes().filter((write) => write.startsWith("delete pods"))).toEqual([]);
  });

  scenario("when the three nodes of a StatefulSet leave together", async (world) => {
    const leaving = [await world.addNode(), await world.addNode(), await world.addNode({}, undefined, "others")];
    const apart = { labelSelector: { matchLabels: { app: "db" } }, topologyKey: "kubernetes.io/hostname" };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
    await world.deploy(statefulSet("db", { replicas: 3, startMs: 500, spec: { affinity } }));
    await Promise.all(leaving.map(() => world.addNode()));
    const seen = await fewestReady(world, "db");
    for (const { id } of leaving) world.aws.scaleIn(id);

    for (const each of leaving)
      expect(await world.ending(each)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(seen.fewest).toBe(2);
  });

  scenario(
    "and gives a pod that stays its label back",
    { sinceMinor: 30, settings: { DRAIN_TIMEOUT: "8s" } },
    async (world) => {
      await permitSuccessorFirst(world);
      world.addGroup({ name: "retaining", retainOnAbandon: true });
      const leaving = await world.addNode({}, undefined, "retaining");
      await world.deploy(deployment("api", { graceSeconds: 1 }), budget("api", { minAvailable: 1 }));
      await world.addNode({}, { maxPods: 0 });
      const [{ metadata }] = await world.pods("api");
      world.aws.scaleIn(leaving.id);
      await until("a successor is Pending", async () => (await world.pods("api")).length === 2);
      expect(await world.ending(leaving)).toMatchObject({ result: "ABANDON", stillRunning: ["api"] });

      await world.fn.idle();
      await world.sweep();
      await until("the successor is gone", async () => (await world.pods("api")).length === 1);
      const { uid, labels, ownerReferences } = metadata;
      expect(await world.pods("api")).toMatchObject([{ metadata: { uid, labels, ownerReferences } }]);
    },
  );
});
