import { within } from "../../../base/clock.ts";
import { getOrAdd } from "../../../base/collections.ts";
import type { Live, PeerQuery } from "../../../model/cluster.ts";
import type { PodView } from "../../../model/pod.ts";
import { familyOf, serves } from "../../../policy/replicas.ts";
import type { Needs } from "../../../worker/job.ts";
import { queriesFor } from "../../peers.ts";
/** Wakes the drain when the Ready pods of a workload that it waits for change. */
export class PeerWatch {
  private watches: Array<{ query: PeerQuery; live: Live<PodView> }> = [];

  constructor(private readonly job: Needs<"cluster">) {}

  /** The UIDs of each workload's Ready pods, as one text. `undefined` while they are not known. */
  async read(waiting: readonly PodView[], node: string): Promise<Map<string, string> | undefined> {
    const { cluster, scope, clock } = this.job;
    // A watch that covers more than is wanted is cheaper than a new one.
    const watches = queriesFor(waiting, node).map(
      (query) =>
        this.watches.find((had) => covers(had.query, query)) ?? { query, live: cluster.peers.follow(query, scope) },
    );
    for (const watch of this.watches) if (!watches.includes(watch)) watch.live.stop();
    this.watches = watches;
    const lists = await within(clock, 1, Promise.all(watches.map(({ live }) => live.read()))).catch(() => undefined);
    return lists && readyByFamily(lists.flat());
  }
}

const covers = (had: PeerQuery, { namespace, label, values }: PeerQuery): boolean =>
  had.namespace === namespace && had.label === label && values.every((value) => had.values.includes(value));

export function readyByFamily(pods: readonly PodView[]): Map<string, string> {
  const uids = new Map<string, Set<string>>();
  for (const pod of pods.filter(serves)) getOrAdd(uids, familyOf(pod), () => new Set()).add(pod.uid);
  return new Map([...uids].map(([family, each]) => [family, [...each].sort().join()]));
}
