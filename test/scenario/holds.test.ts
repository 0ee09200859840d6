import { describe, expect } from "vitest";
import { until } from "../sandbox/until.ts";
import { budget, claimedVolume, deployment, mounting, pod, statefulSet } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { refuseEvictions } from "./support/webhooks.ts";

const everywhere = { alsoInMemory: true };
const notSafe = { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" };

describe.concurrent("a drain waits only for what can happen:", () => {
  scenario("not for a Deployment or StatefulSet whose template is not safe to evict", async (world) => {
    const leaving = await world.nodeRunning(
      deployment("web", { annotations: notSafe }),
      deployment("worker"),
      statefulSet("db", { annotations: notSafe }),
    );
    const [{ metadata }] = await world.pods("worker");
    await world.kube.patch(`/api/v1/namespaces/${world.namespace}/pods/${metadata.name}`, {
      metadata: { annotations: notSafe },
    });
    world.aws.scaleIn(leaving.id);
    await world.signalled("web");
    await world.signalled("db");
    await world.expectHeld(leaving);
    expect(world.runs("worker")[0].signalledAt).toBeUndefined();
  });

  scenario("not for a VolumeAttachment that no pod uses", everywhere, async (world) => {
    const leaving = await world.nodeRunning(
      ...claimedVolume("db", { namespace: world.namespace }),
      statefulSet("db", { spec: mounting("db"), detachMs: 1000 }),
    );
    await world.kube.create("/apis/storage.k8s.io/v1/volumeattachments", {
      apiVersion: "storage.k8s.io/v1",
      kind: "VolumeAttachment",
      metadata: { name: "forgotten" },
      spec: { attacher: "ebs.csi.aws.com", nodeName: leaving.node, source: { persistentVolumeName: "forgotten" } },
    });
    world.aws.scaleIn(leaving.id);

    const { result, endedAt } = await world.ending(leaving);
    expect(result).toBe("CONTINUE");
    expect(endedAt - world.runs("db")[0].endedAt).toBeGreaterThanOrEqual(1000);
  });
});

scenario("a pod that tolerates the cordon is steered to another node", everywhere, async (world) => {
  const tolerations = [{ key: "node.kubernetes.io/unschedulable", operator: "Exists" }];
  const leaving = await world.addNode();
  await world.deploy(deployment("sticky", { prefer: leaving.node, spec: { tolerations } }));
  const staying = await world.addNode();
  world.aws.scaleIn(leaving.id);

  expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  await until("it runs again", () => world.runs("sticky")[1]);
  expect(world.runs("sticky").map(({ instanceId }) => instanceId)).toEqual([leaving.id, staying.id]);
});

describe.concurrent("the blocker is", () => {
  scenario("a webhook that denies an eviction with status 500", async (world) => {
    const leaving = await world.nodeRunning(pod("primary"));
    const allow = await refuseEvictions(world, { primary: { code: 500, message: "no standby is in sync" } });
    world.aws.scaleIn(leaving.id);
    await world.logged(leaving, /primary cannot be evicted: admission webhook .*evictions.example.com.* no standby/);

    allow();
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  });

  scenario("a budget over crash-looping pods, with the policy that frees them", { sinceMinor: 27 }, async (world) => {
    const leaving = await world.nodeRunning(
      deployment("web", { replicas: 2, neverReady: true }),
      budget("web", { minAvailable: 1 }),
    );
    world.aws.scaleIn(leaving.id);
    await world.logged(leaving, /held by budget .*web .*unhealthyPodEvictionPolicy: AlwaysAllow/);

    await world.kube.patch(`/apis/policy/v1/namespaces/${world.namespace}/poddisruptionbudgets/web`, {
      spec: { unhealthyPodEvictionPolicy: "AlwaysAllow" },
    });
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  });
});
