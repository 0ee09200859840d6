import type { Client } from "../../sandbox/client.ts";
import { type ControlPlane, startControlPlane } from "../../sandbox/control-plane.ts";
import { until } from "../../sandbox/until.ts";

// A sweep sees every Lease and marked node of its cluster, so a scenario must have the cluster to itself. Starting one
// costs seconds of CPU, so each worker keeps those it has started and wipes them. They end with the worker.
const idle: ControlPlane[] = [];
const ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments";

export const borrowPlane = async () => idle.pop() ?? (await startControlPlane());

/** A plane that cannot be wiped, say because its API server was left dead, is not used again. */
export async function returnPlane(plane: ControlPlane, namespace: string) {
  try {
    await wipe(plane.client, namespace);
    plane.takeAudit();
    idle.push(plane);
  } catch {
    await plane.stop();
  }
}

async function wipe(kube: Client, namespace: string) {
  const own = (root: string, plurals: string[]) => plurals.map((plural) => `${root}/namespaces/${namespace}/${plural}`);
  const now = { gracePeriodSeconds: 0, propagationPolicy: "Background" };
  const collections = [
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    ...own("/apis/apps/v1", ["deployments", "replicasets", "statefulsets", "daemonsets"]),
    ...own("/apis/batch/v1", ["jobs"]),
    ...own("/apis/policy/v1", ["poddisruptionbudgets"]),
    ...own("/apis/elbv2.k8s.aws/v1beta1", ["targetgroupbindings"]),
    "/api/v1/nodes",
    ATTACHMENTS,
    "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases",
    "/apis/coordination.k8s.io/v1/namespaces/node-drainer/leases",
    "/api/v1/namespaces/default/events",
  ];
  for (const collection of collections) await kube.delete(collection, now);
  for (const { metadata } of await kube.list(ATTACHMENTS))
    await kube.patch(`${ATTACHMENTS}/${metadata.name}`, { metadata: { finalizers: null } });

  await until("no pod is left", async () => {
    const pods = await kube.list("/api/v1/pods");
    for (const { metadata } of pods) {
      const path = `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;
      if (metadata.finalizers) await kube.patch(path, { metadata: { finalizers: null } });
      await kube.delete(path, now);
    }
    return pods.length === 0;
  });
}
