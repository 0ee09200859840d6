import { MINUTE, SECOND } from "../../base/clock.ts";
import { isLastHealthy, type Leaver } from "../../policy/last-target.ts";
import { latestExit } from "../../policy/timetable.ts";
import { isExcluded, isScaledDown, marksOf } from "../../state/marks.ts";
import { type Action, type Cue, type Hold, type Stage, uidsOf, warning } from "../stage.ts";
import { OUTAGE_MS, patienceOf } from "./load-balancers/find.ts";
import { LABEL, leave, readLeavers, takeBackExit } from "./load-balancers/label.ts";
import { asLastTarget, type LastTarget } from "./load-balancers/last-target.ts";
import { awaitsController, isRegistered, type Listing, podsBehind, readListings } from "./load-balancers/targets.ts";

/** How long a Network Load Balancer sends new connections to a deregistered target. No API shows when it has stopped. */
const LINGERS_MS = 2 * MINUTE + 5 * SECOND;

interface Balancers extends LastTarget {
  listings: Listing[];
  /** By instance. Read only where they matter. */
  leavers?: ReadonlyMap<string, Leaver>;
}

/** The controllers take such a node out whatever we do, and may have done so a moment ago. */
const isOut = ({ node, orphaned }: Cue): boolean => orphaned || isExcluded(node) || isScaledDown(node);
const notDeregistered = ({ balancer }: Listing): Action =>
  warning(`Not waiting for ${balancer.title}: no controller has deregistered the instance`);

/** For how long new connections may still come. `undefined` once none can. */
function sendingTime(cue: Cue, listing: Listing): Partial<Hold> | undefined {
  // `left` starts the clock again at the label, and at the deregistration.
  if (!isRegistered(listing))
    return listing.balancer.lingers && listing.wasTarget
      ? { atMost: LINGERS_MS, since: listing.outSince, left: 1 }
      : undefined;
  if (!isOut(cue) || awaitsController(listing)) return {};
  return { atMost: OUTAGE_MS, left: isExcluded(cue.node) ? 2 : 3, onExpiry: notDeregistered(listing) };
}

/** On Spot no pod can outlast a Network Load Balancer. If no other target will either, it had better move at once. */
function isFutile({ terms }: Cue, listing: Listing, { leavers }: Balancers): boolean {
  const lasts = ([id, state]: [string, string]): boolean => state === "healthy" && !leavers?.get(id)?.interruptAt;
  return !!terms.interrupted && !isRegistered(listing) && ![...listing.targets].some(lasts);
}

/** Pods that take a balancer's traffic on this node outlive its last new connection, and the machine its last open one. */
function untilQuiet(cue: Cue, listing: Listing, facts: Balancers): Hold[] {
  const { title: subject, lingers } = listing.balancer;
  const sending = sendingTime(cue, listing);
  const holds: Hold[] = [];
  if (sending && !cue.terms.kubeletDead && !facts.last.includes(listing)) {
    const pods = podsBehind(cue, listing).filter((pod) => pod.released || !isFutile(cue, listing, facts));
    holds.push({ ...sending, fixed: true, blocker: { kind: "takes-traffic", subject }, on: uidsOf(pods) });
  }
  if (sending && (lingers || isOut(cue)))
    holds.push({ ...sending, fixed: true, blocker: { kind: "new-connections", subject }, on: "hook" });
  if (listing.state === "draining" || (listing.state && !isOut(cue)))
    holds.push({ blocker: { kind: "open-connections", subject }, on: "hook" });
  return holds;
}

/** Takes a node out of the load balancers. The cluster's controllers deregister it, when they see the label. */
export const loadBalancers: Stage<Balancers> = {
  async read(cue) {
    const { reads, cluster, node, terms, workloads, optional } = cue;
    const { instanceId = "" } = node;
    const listings = await readListings(cue, isOut(cue));
    const mayStay = !isOut(cue) && !terms.kubeletDead && listings.some(({ state }) => state === "healthy");
    const facts = { listings, last: [], standings: [], hasRoom: true };
    if (!mayStay && !(terms.interrupted && podsBehind(cue, ...listings).length > 0)) return facts;

    const patience = { on: uidsOf(podsBehind(cue, ...listings)), atMost: patienceOf(cue) };
    const looking = reads.polled("leavers", 2 * SECOND, () => readLeavers(cluster));
    const leavers = await optional("The other leaving nodes", looking, patience);
    if (!mayStay || !leavers) return { ...facts, leavers };
    const last = listings.filter(({ targets }) => isLastHealthy(instanceId, targets, leavers));
    if (last.length === 0) return { ...facts, leavers };

    const reading = Promise.all([workloads.standings(cue, podsBehind(cue, ...last)), workloads.nodes.hasRoom(cue)]);
    const [standings = [], hasRoom = true] = (await optional("The other replicas", reading, patience)) ?? [];
    return { listings, leavers, last, standings, hasRoom };
  },

  decide(cue, facts) {
    const { node, now, terms, orphaned, cordonPending } = cue;
    const { listings, leavers, last } = facts;
    const { leaving } = marksOf(node);
    const { stays, holds, warnings: actions } = asLastTarget(cue, facts);
    if (stays && leaving?.exitAt) actions.push(takeBackExit);
    const mayBeMarked = !orphaned && (!!leaving || cordonPending);
    if (!stays && mayBeMarked && !(isExcluded(node) && leaving?.exitAt)) {
      const hasChoice = leavers && !isOut(cue) && now < latestExit(terms) && last.length === 0;
      actions.push(leave(hasChoice ? listings.filter(({ state }) => state === "healthy") : []));
    }

    // Without the label, no controller is going to deregister the instance.
    const unlabelled = !isOut(cue) && (cue.doesWithout(LABEL) || !mayBeMarked);
    for (const listing of listings) {
      if (unlabelled && isRegistered(listing)) actions.push(notDeregistered(listing));
      else holds.push(...untilQuiet(cue, listing, stays ? facts : { ...facts, last: [] }));
    }
    return { holds, actions, wakeAt: latestExit(terms) };
  },
};
