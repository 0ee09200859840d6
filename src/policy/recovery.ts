import { SECOND } from "../base/clock.ts";
import type { Replica, Replicas } from "../model/replica.ts";

/** A workload, as it was before a drain moved its pods. */
export interface Before {
  /** In the whole cluster. */
  ready: number;
  /** On the node. Their successors may fail as they did. */
  unready?: number;
  /** A pod on the node has a claim that is not known to be on EBS. */
  localDisk?: boolean;
}

export interface Shortfall {
  ready: number;
  needed: number;
  /** The moved pods' successors that are not Ready. None if they have not even been created. */
  stuck: Replica[];
  /** Pods of it were failing before the move. */
  wasFailing: boolean;
}

/** A pod's time is cut to seconds, and the cluster's clock is not AWS's. */
const SKEW_MS = 2 * SECOND;
// The scheduler's words for it differ between releases.
const VOLUME_ELSEWHERE = /volume node affinity conflict|PersistentVolume's node affinity|\[VolumeBinding\]/;
const EMPTY_DOMAIN = /topology spread constraints(?! \(missing)/;

export const isVolumeElsewhere = ({ unschedulable = "" }: Pick<Replica, "unschedulable">): boolean =>
  VOLUME_ELSEWHERE.test(unschedulable);

/** The emptied Node holds the pod's disk, or counts as the emptiest place to spread to, for as long as it exists. */
export const needsOldNodeGone = (pod: Replica, { localDisk }: Before): boolean =>
  (!!localDisk && isVolumeElsewhere(pod)) || EMPTY_DOMAIN.test(pod.unschedulable ?? "");

/** What a move that began at `movedAt` still costs a workload, and what waiting could mend. */
export function shortfallOf(before: Before, { wanted, pods }: Replicas, movedAt: number): Shortfall | undefined {
  const live = pods.filter(({ leaving }) => !leaving);
  const unready = live.filter(({ ready }) => !ready);
  const ready = live.length - unready.length;
  const needed = Math.min(before.ready, wanted);
  if (ready >= needed) return undefined;

  const successors = unready.filter(({ createdAt }) => createdAt >= movedAt - SKEW_MS);
  const stuck = successors.filter((pod) => !needsOldNodeGone(pod, before));
  // A StatefulSet creates no pod behind one that cannot start.
  const uncreated = live.length < wanted && stuck.length === successors.length;
  if (stuck.length <= (before.unready ?? 0) && !uncreated) return undefined;
  return { ready, needed, stuck, wasFailing: !!before.unready || successors.length < unready.length };
}

/** Nothing of it serves but from `node`, and a pod that could take over has not come up. */
export function hangsOn(node: string, before: Before, { pods }: Replicas): boolean {
  const others = pods.filter((pod) => pod.node !== node && !pod.leaving);
  return others.every(({ ready }) => !ready) && others.some((pod) => !needsOldNodeGone(pod, before));
}
