import { getOrAdd } from "../base/collections.ts";
import type { ClusterReader, Live, PeerQuery } from "../model/cluster.ts";
import { HASH_LABEL, hasEnded, type PodView } from "../model/pod.ts";
import type { Reads } from "../worker/reads.ts";
import type { Reader } from "../worker/runtime.ts";

/** Labels that all the pods of a workload share, by convention. They only narrow a list: the owner decides. */
const FAMILY_LABELS = ["app.kubernetes.io/name", "app", "k8s-app", "app.kubernetes.io/instance", "name"];

/** The pods to look among: those of a namespace, with these labels as far as they are known. */
export interface Kin {
  namespace: string;
  selector?: Record<string, string>;
  labels?: Record<string, string>;
}

/** All the pods that have the same controller as this one, and so the same version. */
export async function replicasLike(
  { peers }: ClusterReader,
  { namespace, labels, owner }: PodView,
): Promise<PodView[]> {
  const label = [HASH_LABEL, ...FAMILY_LABELS].find((key) => labels[key]);
  const pods = await peers.all({ namespace, label, values: [labels[label ?? ""] ?? ""] });
  return pods.filter((pod) => !hasEnded(pod) && pod.owner?.kind === owner?.kind && pod.owner?.name === owner?.name);
}

/** Follows the pods of some workloads in the whole cluster: one list for each namespace and label, however many. */
export class Peers {
  /** They only grow, as a watch that covers more than is wanted is cheaper than a new one. */
  private readonly queries = new Map<string, PeerQuery>();

  constructor(
    private readonly reader: Pick<Reader, "cluster">,
    private readonly reads: Reads,
  ) {}

  /** From a list that is no older than `listedSince`, and its watch. */
  async among(kin: readonly Kin[], notOn: string | undefined, listedSince: number): Promise<PodView[]> {
    const queries = new Set(kin.map((each) => this.queryFor(each)));
    const lists = [...queries].map(async (query) => {
      const live: Live<PodView> = this.reads.open(`pods ${notOn} ${JSON.stringify(query)}`, (scope) =>
        this.reader.cluster.peers.follow({ ...query, notOn, values: [...query.values] }, scope),
      );
      // A slow list is not given up for another.
      await live.read();
      return live.reload(listedSince);
    });
    const found = (await Promise.all(lists)).flat();
    return lists.length > 1 ? [...new Map(found.map((pod) => [pod.uid, pod])).values()] : found;
  }

  private queryFor({ namespace, selector, labels = {} }: Kin): PeerQuery {
    const shared = selector ?? labels;
    const label =
      FAMILY_LABELS.find((key) => shared[key]) ??
      Object.keys(selector ?? {}).find((key) => key !== HASH_LABEL && shared[key]);
    const query = getOrAdd(this.queries, `${namespace} ${label}`, (): PeerQuery => ({ namespace, label, values: [] }));
    const value = label && shared[label];
    if (value && !query.values.includes(value)) query.values.push(value);
    return query;
  }
}
