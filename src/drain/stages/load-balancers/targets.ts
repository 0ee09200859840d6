import { SECOND, sleep } from "../../../base/clock.ts";
import type { TargetState, Targets } from "../../../model/load-balancer.ts";
import type { PodView } from "../../../model/pod.ts";
import { leavingSiblings } from "../../../policy/crowd.ts";
import { takesTraffic } from "../../../policy/last-target.ts";
import { marksOf } from "../../../state/marks.ts";
import { type Cue, uidsOf } from "../../stage.ts";
import { type ClusterBalancer, findBalancers, patienceOf } from "./find.ts";

/** What a group's drains take of the account's 40 calls and ten a second. The controller needs the rest. */
const SPACING_MS = 150;
const BURST_MS = 24 * SPACING_MS;
const SECOND_LOOK_MS = 5 * SECOND;

/** One load balancer, as it has listed its targets. */
export interface Listing {
  balancer: ClusterBalancer;
  targets: Targets;
  /** The instance's own, if it is a target. */
  state?: TargetState;
  /** It is a target, or may have been a moment ago. */
  wasTarget: boolean;
  firstListedAt: number;
  /** Since when it has been seen to be deregistered for good. */
  outSince?: number;
  /** Another instance has been seen to be healthy. */
  hadCompany: boolean;
  /** The node was excluded by then, so no controller would register it any more. */
  final: boolean;
}

/** The pods that are still to be evicted, and take the traffic of any of these. */
export const podsBehind = ({ toEvict }: Cue, ...listings: Array<Pick<Listing, "balancer">>): PodView[] =>
  toEvict.filter((pod) => listings.some(({ balancer }) => takesTraffic(pod, balancer.backends)));

export const isRegistered = ({ state }: Pick<Listing, "state">): boolean => !!state && state !== "draining";

/** It is known to send the node requests, and known to stop once its controller can act. Only the deadline ends that wait. */
export const awaitsController = (listing: Listing | undefined): boolean =>
  listing?.state === "healthy" && listing.balancer.managed;

/** The longer the wait has been, the less often it is worth asking. */
export function pollingInterval({ node, now, began }: Cue): number {
  const since = Date.parse(marksOf(node).leaving?.exitAt ?? "") || began;
  return Math.min(5 * SECOND, Math.max(SECOND / 2, (now - since) / 10));
}

/** Keeps one drain's calls within its share. */
export async function readTargets(cue: Cue, balancer: ClusterBalancer): Promise<Targets> {
  const { reads, clock, cloud, group, node, settings } = cue;
  const bucket = reads.open("load balancer calls", () => ({ emptyAt: Number.NEGATIVE_INFINITY }));
  const leaving = group ? leavingSiblings({ group, instanceId: node.instanceId ?? "" }).length + 1 : 1;
  const spacing = SPACING_MS * Math.min(leaving, settings.maxConcurrentDrains || leaving);
  bucket.emptyAt = Math.max(bucket.emptyAt, clock.now() - Math.max(spacing, BURST_MS)) + spacing;
  if (bucket.emptyAt > clock.now()) await sleep(clock, bucket.emptyAt - clock.now());
  return cloud.loadBalancers.targetsOf(balancer);
}

/** The cluster's load balancers that can be read, with their targets. `out` says that the node is excluded from them. */
export async function readListings(cue: Cue, out: boolean): Promise<Listing[]> {
  const { reads, optional, node, work, clock, began } = cue;
  const keyOf = ({ address }: ClusterBalancer): string => `targets ${node.instanceId} ${address}`;
  const list = async (balancer: ClusterBalancer, known?: Listing): Promise<Listing> => {
    const targets = await readTargets(cue, balancer);
    const state = targets.get(node.instanceId ?? "");
    const hasCompany = [...targets].some(([id, each]) => id !== node.instanceId && each === "healthy");
    // An instance in the warm pool has usually left its load balancers on its way there.
    const { wasTarget = out && work !== "discard", hadCompany, firstListedAt = clock.now() } = known ?? {};
    const seen = { wasTarget: !!state || wasTarget, hadCompany: hasCompany || !!hadCompany, firstListedAt };
    const outSince = out && !isRegistered({ state }) ? (known?.outSince ?? clock.now()) : undefined;
    return { balancer, targets, state, ...seen, outSince, final: out };
  };
  const exitAt = Date.parse(marksOf(node).leaving?.exitAt ?? "");

  const all = (await findBalancers(cue)).map((balancer) => ({
    balancer,
    known: reads.latest<Listing>(keyOf(balancer)),
  }));
  // Once the node is out all must pass each state, so of those that stand alike it is enough to ask about one.
  const listed = all.filter(({ known }) => known?.state);
  const alike = listed.toReversed().map((each) => [`${each.known?.state} ${each.balancer.managed}`, each] as const);
  const followed = out ? [...new Map(alike).values()] : listed;
  const listings = all.map(async (each) => {
    const { balancer, known } = each;
    // A node that had only just joined may have been registered since the first look.
    const againMs = out && !known?.state && !known?.final ? SECOND_LOOK_MS : Number.POSITIVE_INFINITY;
    const everyMs = !known || followed.includes(each) ? pollingInterval(cue) : againMs;
    const reading = reads.polled<Listing>(keyOf(balancer), everyMs, (previous) => list(balancer, previous));
    const listing = await optional(`The ${balancer.api}`, reading, {
      on: uidsOf(podsBehind(cue, each)),
      atMost: out && awaitsController(known) ? undefined : patienceOf(cue),
    });
    if (!listing) return [];
    // Another invocation of this drain may have taken the node out before the first look had its answer.
    return {
      ...listing,
      balancer,
      wasTarget: listing.wasTarget || (began <= exitAt && exitAt < listing.firstListedAt),
    };
  });
  return (await Promise.all(listings)).flat();
}
