import { iso, SECOND } from "../base/clock.ts";
import { Memo } from "../base/memo.ts";
import type { ClusterReader } from "../model/cluster.ts";
import { type Group, isBastion, isControlPlane } from "../model/group.ts";
import { isAboutToLaunch, stateOf } from "../model/instance-state.ts";
import type { PodView } from "../model/pod.ts";
import type { Needs } from "../worker/job.ts";

export const NO_NODE = "no other node stays or is coming";
const KNOWN_FOR_MS = 5 * SECOND;
/** Only pods that ask for it run on such a node. */
const RESERVED =
  /^(node-role\.kubernetes\.io\/(control-plane|master)|eks\.amazonaws\.com\/compute-type|ToBeDeletedByClusterAutoscaler)$/;

/** What bounds the wait of a pod for its successor, besides the timetable. */
export class Successors {
  private readonly startedAt: number;
  private readonly room: Memo<boolean>;

  constructor(private readonly job: Needs<"cloud" | "cluster" | "lock">) {
    this.startedAt = job.clock.now();
    this.room = new Memo(job.clock, KNOWN_FOR_MS);
  }

  /** The first call starts the workload's READY_TIMEOUT, and no hand-over starts it again. */
  giveUpAt(family: string): number {
    const { lock, clock, settings } = this.job;
    const since = lock.noted.keptSince?.[family] ?? iso(clock.now());
    if (!lock.noted.keptSince?.[family]) lock.note({ keptSince: { ...lock.noted.keptSince, [family]: since } });
    return Date.parse(since) + settings.readyTimeout;
  }

  /** Why to wait no longer, if there is a reason. */
  async whyNone(family: string): Promise<string | undefined> {
    if (!(await this.room.get("", () => this.nodeStaysOrComes()))) return NO_NODE;
    return this.job.clock.now() >= this.giveUpAt(family) ? "no other got Ready within READY_TIMEOUT" : undefined;
  }

  private async nodeStaysOrComes(): Promise<boolean> {
    const { clock, cloud, cluster, group, instanceId, settings } = this.job;
    const hasOthers = (each: Group): boolean =>
      !isControlPlane(each) &&
      !isBastion(each) &&
      (isAboutToLaunch(each) || each.instances.some((other) => other.id !== instanceId && stateOf(other).counts));
    if (clock.now() < this.startedAt + KNOWN_FOR_MS && hasOthers(group)) return true;
    const { nodes, more } = await cluster.peers.someSchedulableNodes();
    const others = nodes.filter((node) => node.instanceId !== instanceId && !node.silent);
    if (more || others.some(({ taints }) => !taints.some((key) => RESERVED.test(key)))) return true;
    // Not knowing is not "none".
    return cloud.groups.ofCluster(settings.clusterName).then(
      (groups) => groups.some(hasOthers),
      () => true,
    );
  }
}

/** A claim of the pod's whose volume only one node can mount, if it has one. Its successor would wait for that. */
export async function exclusiveClaim(
  cluster: ClusterReader,
  { namespace, name, claims }: PodView,
): Promise<string | undefined> {
  // An ephemeral volume's claim is named after its pod, and the successor gets its own.
  for (const claim of claims.filter((each) => !each.startsWith(`${name}-`)))
    if (await cluster.volumes.isExclusive(namespace, claim)) return claim;
  return undefined;
}
