import { SECOND } from "../../../base/clock.ts";
import { getOrAdd } from "../../../base/collections.ts";
import type { PodView } from "../../../model/pod.ts";
import { workloadOf } from "../../../model/workload.ts";
import { isVolumeElsewhere } from "../../../policy/recovery.ts";
import { type Elsewhere, familyOf, type Standing, standingElsewhere } from "../../../policy/replicas.ts";
import { hasLocalDisk } from "../../../rollout/moves.ts";
import type { Needs } from "../../../worker/job.ts";
import type { Pass } from "../../stage.ts";
import { exclusiveClaim, NO_NODE, Successors } from "../../successors.ts";
import { Keepers } from "./keeper.ts";

/** A controller that has made no pod by then is not going to. */
const NOTHING_COMES_MS = 15 * SECOND;

/** A StatefulSet makes a successor only once the old pod's record is gone, which a finalizer can delay. */
const isGoingOf =
  (family: string) =>
  (pod: PodView): boolean =>
    !!pod.graceEndsAt && familyOf(pod) === family;

export interface Decision {
  stays: boolean;
  /** Why it goes, where no other pod of its workload is Ready. */
  dark?: string;
}

/** Decides whether a workload's last Ready pod on this node may go. */
export class Decider {
  readonly keepers: Keepers;
  /** The workloads that have been seen with several pods. By the next look the others may be gone. */
  readonly replicated = new Set<string>();
  readonly successors: Successors;
  private readonly quietSince = new Map<string, number>();

  constructor(private readonly job: Needs<"cloud" | "cluster" | "lock">) {
    this.keepers = new Keepers(job);
    this.successors = new Successors(job);
  }

  async decide(pod: PodView, elsewhere: Elsewhere, pass: Pass): Promise<Decision> {
    const standing = standingElsewhere(pod, elsewhere);
    const { serving, covered, peers } = standing;
    if (peers.length > 0 || elsewhere.pods.some(isGoingOf(familyOf(pod)))) this.replicated.add(familyOf(pod));
    // A Spot machine's pod is not left to serve alone, unless this machine goes as soon.
    const trusted = serving.filter(
      ({ node = "" }) => pass.terms.interrupted || !elsewhere.leaving.get(node)?.interruptAt,
    );
    if (!covered && trusted.length > 0 && !(await this.keepers.elect(pod, trusted))) return { stays: false };
    const why = covered ? "another serves" : await this.whyNotWait(pod, standing, elsewhere, pass);
    if (!why) return { stays: true };
    await this.keepers.resign(pod.uid);
    // With no node to go to, the pods that still serve are going as well, and may each see the other.
    return { stays: false, dark: serving.length === 0 || why === NO_NODE ? why : undefined };
  }

  /** When the wait ends, if nothing changes. */
  giveUpAt(family: string): number {
    const quietSince = this.quietSince.get(family) ?? Number.POSITIVE_INFINITY;
    return Math.min(this.successors.giveUpAt(family), quietSince + NOTHING_COMES_MS);
  }

  private async whyNotWait(
    pod: PodView,
    standing: Standing,
    elsewhere: Elsewhere,
    { pods }: Pass,
  ): Promise<string | undefined> {
    const family = familyOf(pod);
    const now = this.job.clock.now();
    if (!(await this.isReplicated(pod, elsewhere))) return "it has a single replica";
    const busy = standing.peers.length > 0 || [...pods, ...elsewhere.pods].some(isGoingOf(family));
    if (busy) this.quietSince.delete(family);
    else if (now >= getOrAdd(this.quietSince, family, () => now) + NOTHING_COMES_MS)
      return "its controller has started no other pod";
    return (await this.obstacleTo(standing, pod)) ?? this.successors.whyNone(family);
  }

  private async isReplicated(pod: PodView, { leaving }: Elsewhere): Promise<boolean> {
    const family = familyOf(pod);
    if (this.replicated.has(family) || this.job.lock.noted.keptSince?.[family]) return true;
    // Another drain may just have evicted a pod whose successor is yet to be created.
    if (leaving.size === 0) return false;
    const workload = workloadOf(pod);
    return !workload || ((await this.job.cluster.workloads.replicas(workload))?.wanted ?? 0) > 1;
  }

  /** What this very wait would prevent. */
  private async obstacleTo({ coming, serving }: Standing, pod: PodView): Promise<string | undefined> {
    const { cluster } = this.job;
    if (coming.length === 0 || serving.length > 0) return undefined;
    const shared = pod.claims.filter((claim) => coming.every(({ claims }) => claims.includes(claim)));
    const claim = await exclusiveClaim(cluster, { ...pod, claims: shared });
    if (claim) return `its other pods need volume claim ${claim}, which only one node can mount`;
    if (!coming.every(isVolumeElsewhere)) return undefined;
    const local = await Promise.all(coming.map((peer) => hasLocalDisk(cluster, peer)));
    return local.every(Boolean) ? "its other pods cannot start away from their local disks" : undefined;
  }
}
