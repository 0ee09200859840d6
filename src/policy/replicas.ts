import { getOrAdd } from "../base/collections.ts";
import { hasEnded, type PodView } from "../model/pod.ts";
import { deploymentNameOf } from "./single-replica.ts";
/** A Deployment's pods are one workload, whichever of its ReplicaSets they are in. */
export function familyOf(pod: PodView): string {
  const deployment = deploymentNameOf(pod);
  const { namespace, owner } = pod;
  return `${deployment ? "Deployment" : owner?.kind} ${namespace}/${deployment ?? owner?.name}`;
}

/** A Ready replica of something that is meant to keep running. */
export const serves = (pod: PodView): boolean => pod.ready && !pod.graceEndsAt && !!pod.owner && !pod.ends;

/** The pods of some workloads on the other nodes, and which of those nodes we are taking away. */
export interface Elsewhere {
  pods: PodView[];
  leaving: ReadonlyMap<string, { begun?: boolean; interruptAt?: string }>;
}

export const NOWHERE: Elsewhere = { pods: [], leaving: new Map() };
export const isLeaving = ({ leaving }: Elsewhere, { node = "" }: PodView): boolean => leaving.has(node);

/** The pod that the node keeps of each workload whose last Ready pods here are among `leaving`. */
export function lastHere(leaving: readonly PodView[], others: readonly PodView[]): PodView[] {
  const remaining = new Set(others.filter(serves).map(familyOf));
  const last = new Map<string, PodView>();
  for (const pod of lastFirst(leaving.filter(serves))) getOrAdd(last, familyOf(pod), () => pod);
  return [...last].flatMap(([family, pod]) => (remaining.has(family) ? [] : pod));
}

/** How a pod's workload stands on the other nodes. */
export interface Standing {
  peers: PodView[];
  serving: PodView[];
  /** A Ready pod is on a node that stays, or whose drain has not begun and will have to ask in its turn. */
  covered: boolean;
  /** Not Ready yet, and not on a node that leaves. */
  coming: PodView[];
}

export function standingElsewhere(pod: PodView, elsewhere: Elsewhere): Standing {
  const family = familyOf(pod);
  const peers = elsewhere.pods.filter((peer) => familyOf(peer) === family && !hasEnded(peer));
  const serving = peers.filter(serves);
  const isSafe = ({ node = "" }: PodView): boolean => {
    const { begun, interruptAt } = elsewhere.leaving.get(node) ?? {};
    return !begun && !interruptAt;
  };
  const coming = peers.filter((peer) => !peer.ready && !peer.graceEndsAt && !isLeaving(elsewhere, peer));
  return { peers, serving, covered: serving.some(isSafe), coming };
}

/** Every drain puts them in the same order, so those of one budget on several nodes do not all go at once. */
export const lastFirst = (pods: readonly PodView[]): PodView[] =>
  pods.filter((pod) => !pod.graceEndsAt).sort((one, other) => (one.name < other.name ? 1 : -1));
