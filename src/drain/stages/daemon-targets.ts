import { iso, SECOND, wholeSecond } from "../../base/clock.ts";
import { mapLimited, unique } from "../../base/collections.ts";
import { unlessRefused } from "../../base/errors.ts";
import { isGrowing } from "../../model/instance-state.ts";
import type { Targets } from "../../model/load-balancer.ts";
import { nameOf, type PodView } from "../../model/pod.ts";
import { WORK } from "../../model/work.ts";
import { takesTraffic } from "../../policy/last-target.ts";
import { OVERDUE_MS } from "../../policy/rules.ts";
import { close, marksOf } from "../../state/marks.ts";
import { replicasLike } from "../../workloads/peers.ts";
import { type Action, type Cue, type Hold, type Stage, uidsOf } from "../stage.ts";
import { type ClusterBalancer, findPodBalancers, patienceOf } from "./load-balancers/find.ts";
import { pollingInterval, readTargets } from "./load-balancers/targets.ts";

/** A target group with some of the node's DaemonSet pods. `isLast` while it has yet to get a target that stays. */
interface Listing {
  balancer: ClusterBalancer;
  serving: PodView[];
  stopping: PodView[];
  isLast: boolean;
}

/** One that tolerates every taint starts again. It is left alone, as the machine goes before it is healthy. */
function daemonsOf({ node, pods }: Cue): PodView[] {
  const closedAt = wholeSecond(Date.parse(marksOf(node).leaving?.closedAt ?? ""));
  return pods.filter((pod) => pod.owner?.kind === "DaemonSet" && !pod.containersEnded && !(pod.createdAt >= closedAt));
}

async function awaitsRelief(cue: Cue, pod: PodView, targets: Targets): Promise<boolean> {
  const { workloads, reads, cluster, node, group, now, settings, terms } = cue;
  const leaving = new Set([node.name, ...(await workloads.nodes.drains(cue)).keys()]);
  if ([...targets.values()].filter((state) => state === "healthy").length > leaving.size) return false;
  const peers = await reads.polled(`peers of ${pod.uid}`, 5 * SECOND, () => replicasLike(cluster, pod));
  const staying = peers.filter((peer) => !peer.graceEndsAt && !leaving.has(peer.node ?? ""));
  if (staying.some(({ ip = "" }) => targets.get(ip) === "healthy")) return false;
  const isStarting = ({ failing, createdAt }: PodView): boolean => !failing && now < createdAt + settings.readyTimeout;
  return !!terms.interrupted || (staying.length > 0 ? staying.some(isStarting) : !!group && isGrowing(group));
}

async function listingOf(cue: Cue, balancer: ClusterBalancer, daemons: readonly PodView[]): Promise<Listing> {
  const own = daemons.filter((pod) => takesTraffic({ ...pod, ready: true }, balancer.backends));
  const stopping = own.filter(({ graceEndsAt }) => graceEndsAt);
  const running = own.filter(({ graceEndsAt }) => !graceEndsAt);
  if (running.length === 0) return { balancer, serving: [], stopping, isLast: false };
  const read = () => readTargets(cue, balancer);
  const targets = await cue.reads.polled(`daemons in ${balancer.address}`, pollingInterval(cue), read);
  const serving = running.filter(({ ip = "" }) => targets.has(ip));
  const healthy = serving.find(({ ip = "" }) => targets.get(ip) === "healthy");
  return { balancer, serving, stopping, isLast: !!healthy && (await awaitsRelief(cue, healthy, targets)) };
}

const untilStopped = (pods: readonly PodView[]): Hold => ({
  blocker: { kind: "daemon-target", subject: pods.map(nameOf).join(", ") },
  on: "hook",
});

/** No budget is asked, since the machine takes the pod either way. */
const stop = (pods: readonly PodView[]): Action => ({
  what: "stopping the DaemonSet pods that are IP targets",
  key: uidsOf(pods).join(),
  takes: uidsOf(pods),
  once: true,
  meanwhile: untilStopped(pods),
  async run({ cluster, clock, tracker, confirm, log }) {
    const node = tracker.latest;
    if (node) await tracker.edit(cluster.nodes, node, close(iso(clock.now())), confirm).catch(unlessRefused);
    await confirm();
    await mapLimited(pods, 10, async (pod) => {
      const outcome = await cluster.pods.delete(pod);
      if (outcome.kind !== "accepted") throw new Error(outcome.message);
      log.info(`Stopped pod ${nameOf(pod)}, so that its load balancer lets go of it`, { pod: nameOf(pod) });
    });
  },
});

/**
 * A load balancer lets go of an IP target only when its pod is deleted, so a DaemonSet's would get requests until it had
 * failed its health checks. Its deletion is a drain's last step.
 */
export const daemonTargets: Stage<Listing[]> = {
  async read(cue) {
    const { work, terms, orphaned, staying, isHookHeld, now, slotOf, optional } = cue;
    if (WORK[work].hurried || terms.kubeletDead || orphaned) return undefined;
    // Until its hook opens, an empty machine may run on for an hour.
    if (!terms.interrupted && !(staying && WORK[work].on)) return undefined;
    const due = daemonsOf(cue).filter((pod) => terms.interrupted || !isHookHeld || now >= slotOf(pod).startAt);
    if (due.length === 0) return [];
    const balancers = await findPodBalancers(cue, unique(due.map(({ namespace }) => namespace)));
    const reading = Promise.all(balancers.map((balancer) => listingOf(cue, balancer, due)));
    return optional("The DaemonSets' IP targets", reading, { on: "hook", atMost: patienceOf(cue) });
  },

  decide(cue, listings) {
    const { now, settings, slotOf, isOver } = cue;
    const holds: Hold[] = [];
    const kept = new Set<PodView>();
    for (const { balancer, serving, isLast } of listings) {
      const blocker = { kind: "last-target", subject: balancer.title } as const;
      const relief: Hold = { blocker, on: "hook", atMost: settings.readyTimeout };
      if (!isLast || serving.some((pod) => now >= slotOf(pod).startAt) || isOver(relief)) continue;
      holds.push(relief);
      for (const pod of serving) kept.add(pod);
    }
    const pods = unique(listings.flatMap(({ serving }) => serving)).filter((pod) => !kept.has(pod));
    const stopping = unique(listings.flatMap(({ stopping }) => stopping));
    for (const pod of stopping)
      holds.push({ ...untilStopped([pod]), atMost: pod.graceSeconds * SECOND + OVERDUE_MS, fixed: true });
    const startTimes = daemonsOf(cue).map((pod) => slotOf(pod).startAt);
    return {
      holds,
      actions: pods.length > 0 ? [stop(pods)] : [],
      wakeAt: Math.min(...startTimes.filter((time) => time > now)),
    };
  },
};
