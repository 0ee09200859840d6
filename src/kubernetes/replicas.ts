import type { V1Pod, V1ReplicaSet } from "@kubernetes/client-node";
import type { Replica, Replicas } from "../model/replica.ts";
import { type Workload, workloadOf } from "../model/workload.ts";
import { type Client, fieldValue, path, timeOf, type Wire } from "./client.ts";

const NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed";

function toReplica({ metadata = {}, spec, status = {} }: Wire<V1Pod>): Replica {
  const condition = (name: string) => status.conditions?.find(({ type }) => type === name);
  const [ready, scheduled] = [condition("Ready"), condition("PodScheduled")];
  const containers = status.containerStatuses ?? [];
  const createdAt = timeOf(metadata.creationTimestamp) ?? 0;
  const crashes = containers.flatMap(({ lastState }) => timeOf(lastState?.terminated?.finishedAt) ?? []);
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  return {
    name: metadata.name ?? "",
    workload: workloadOf({ owner, namespace: metadata.namespace ?? "" }),
    node: spec?.nodeName,
    createdAt,
    ready: ready?.status === "True",
    readyChangedAt: timeOf(ready?.lastTransitionTime) ?? createdAt,
    leaving: metadata.deletionTimestamp !== undefined,
    restarts: Math.max(0, ...containers.map(({ restartCount }) => restartCount)),
    restartedAt: crashes.length > 0 ? Math.max(...crashes) : undefined,
    unschedulable: !spec?.nodeName && scheduled?.status === "False" ? (scheduled.message ?? "") : undefined,
  };
}

export const workloadPath = ({ kind, namespace, name }: Workload): string =>
  path`/apis/apps/v1/namespaces/${namespace}/${`${kind.toLowerCase()}s`}/${name}`;

export const replicasOn = (client: Client, node: string): Promise<Replica[]> =>
  client.list({
    path: "/api/v1/pods",
    query: { fieldSelector: `spec.nodeName=${fieldValue(node)},${NOT_ENDED}` },
    view: toReplica,
  });

export async function replicasOf(client: Client, workload: Workload): Promise<Replicas | undefined> {
  const raw = await client.object<Wire<V1ReplicaSet>>({ method: "GET", path: workloadPath(workload) }, 404);
  if (!raw) return undefined;
  // The labels only narrow the list down: the owner decides.
  const labels = Object.entries(raw.spec?.selector.matchLabels ?? {}).map((pair) => pair.join("="));
  const pods = await client.list({
    path: path`/api/v1/namespaces/${workload.namespace}/pods`,
    query: { fieldSelector: NOT_ENDED, ...(labels.length > 0 && { labelSelector: labels.join(",") }) },
    view: toReplica,
  });
  const owned = pods.filter((pod) => pod.workload?.kind === workload.kind && pod.workload.name === workload.name);
  return { wanted: raw.spec?.replicas ?? 1, pods: owned };
}
