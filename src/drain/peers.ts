import { getOrAdd, mapLimited, unique } from "../base/collections.ts";
import type { ClusterReader, PeerQuery } from "../model/cluster.ts";
import type { PodView } from "../model/pod.ts";
import { type Elsewhere, familyOf, serves } from "../policy/replicas.ts";
import { parseMarks } from "../state/marks.ts";

/** Labels that all the pods of a workload share, by convention. They only narrow a list: the owner decides. */
const FAMILY_LABELS = [
  "app.kubernetes.io/name",
  "app",
  "k8s-app",
  "app.kubernetes.io/instance",
  "name",
  "pod-template-hash",
];

/** One query for each namespace and label, however many workloads a node has. */
export function queriesFor(pods: readonly PodView[], notOn: string): Array<PeerQuery & { of: PodView[] }> {
  const queries = new Map<string, PeerQuery & { of: PodView[] }>();
  for (const pod of pods) {
    const { namespace, labels } = pod;
    const label = FAMILY_LABELS.find((key) => labels[key]);
    const query = getOrAdd(queries, `${namespace} ${label}`, () => ({ namespace, notOn, label, values: [], of: [] }));
    query.of.push(pod);
    query.values = unique([...query.values, labels[label ?? ""] ?? ""]);
  }
  return [...queries.values()];
}

/** A workload can have thousands of pods. One Ready pod is enough to know, so further pages are read only for those with none. */
async function peersOf(cluster: ClusterReader, pods: readonly PodView[], notOn: string): Promise<PodView[]> {
  const lists = await mapLimited(queriesFor(pods, notOn), 6, async (query) => {
    const { pods: first, more } = await cluster.peers.firstPage(query);
    const serving = new Set(first.filter(serves).map(familyOf));
    const open = more ? query.of.filter((pod) => !serving.has(familyOf(pod))) : [];
    if (open.length === query.of.length) return cluster.peers.all(query);
    return [...first, ...(await peersOf(cluster, open, notOn))];
  });
  return [...new Map(lists.flat().map((pod) => [pod.uid, pod])).values()];
}

export async function leavingNodes(cluster: ClusterReader, besides: string): Promise<Elsewhere["leaving"]> {
  const cordoned = await cluster.peers.cordonedNodes();
  return new Map(
    cordoned.flatMap(({ name, marks }) => {
      const leaving = parseMarks(marks)?.leaving;
      return leaving && name !== besides ? [[name, leaving] as const] : [];
    }),
  );
}

/** What runs of these pods' workloads on the other nodes. */
export async function readElsewhere(
  cluster: ClusterReader,
  pods: readonly PodView[],
  node: string,
  known?: Elsewhere["leaving"],
): Promise<Elsewhere> {
  const [peers, leaving] = await Promise.all([peersOf(cluster, pods, node), known ?? leavingNodes(cluster, node)]);
  return { pods: peers, leaving };
}
