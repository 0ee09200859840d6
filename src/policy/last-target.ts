import type { Targets } from "../model/load-balancer.ts";
import type { PodView } from "../model/pod.ts";

/** The pods that a load balancer sends to. What is left out is not known, and matches any pod. */
export interface Backends {
  namespace?: string;
  selector?: Record<string, string>;
}

export const takesTraffic = (pod: PodView, backends: readonly Backends[]): boolean =>
  pod.ready &&
  backends.some(
    ({ namespace = pod.namespace, selector = {} }) =>
      namespace === pod.namespace && Object.entries(selector).every(([key, value]) => pod.labels[key] === value),
  );

/** A node that is being drained, as its marks show it. */
export interface Leaver {
  instanceId: string;
  /** It has left its load balancers, or is about to. */
  lettingGo: boolean;
  begun: boolean;
  interruptAt?: number;
}

/**
 * One order for all load balancers, since a node leaves them all at once. A Spot instance cannot stay; and one that has
 * not begun may be waiting for the turn of the other.
 */
function staysLonger(one: Leaver, other: Leaver): boolean {
  if (one.interruptAt !== other.interruptAt) return (one.interruptAt ?? Infinity) > (other.interruptAt ?? Infinity);
  return one.begun === other.begun ? one.instanceId > other.instanceId : other.begun;
}

/** Whether the instance is healthy, and no other healthy target stays or is a leaver that can be counted on. */
export function isLastHealthy(instanceId: string, targets: Targets, leavers: ReadonlyMap<string, Leaver>): boolean {
  const me = leavers.get(instanceId) ?? { instanceId, lettingGo: false, begun: true };
  const servesOn = (id: string): boolean => {
    const leaver = leavers.get(id);
    return (
      id !== instanceId && targets.get(id) === "healthy" && (!leaver || (!leaver.lettingGo && staysLonger(leaver, me)))
    );
  };
  return targets.get(instanceId) === "healthy" && ![...targets.keys()].some(servesOn);
}
