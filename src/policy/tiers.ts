import { type Blocker, traitsOf } from "../model/blocker.ts";
import type { PodView } from "../model/pod.ts";

const [ORDINARY, SERVES_CLUSTER, SERVES_NODE, NODE_CRITICAL] = [0, 1, 2, 3];

/** The later tiers are helpers, which the other pods on the node may need until they have stopped. */
export function tierOf({ critical, nodeCritical, ignoresCordon }: PodView): number {
  if (nodeCritical || (critical && ignoresCordon)) return NODE_CRITICAL;
  return ignoresCordon ? SERVES_NODE : critical ? SERVES_CLUSTER : ORDINARY;
}

/** Given why each pod of the earlier tiers is still there. One that serves the cluster waits only for those on their way. */
export function waitsForEarlierTiers(tier: number, earlier: readonly Blocker[]): boolean {
  const onItsWay = (blocker: Blocker): boolean => ["leaving", "next"].includes(traitsOf(blocker).pod ?? "");
  return tier === SERVES_CLUSTER ? earlier.some(onItsWay) : earlier.length > 0;
}
