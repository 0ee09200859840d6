import { HOUR, MINUTE, SECOND } from "../../../src/base/clock.ts";
import { CANDIDATE, TO_BE_DELETED, taintOf } from "../../sandbox/autoscaler/planner.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { AUTOSCALER, DRAINER, instanceOf } from "../world.ts";
import { HASH, instanceUnder, isLeaving } from "./pods.ts";
import type { Truth } from "./truth.ts";

export const TIDY = "4 (nothing is left behind)";
const REBALANCE_MARK_MS = 6 * HOUR;

/** Checked at each write: the function removes or alters only what it has set itself. */
export function foreignMarksStay(truth: Truth) {
  truth.onMark(({ node, instanceId, mark, author }) => {
    if (author === undefined || author === DRAINER.username) return;
    // What cluster-autoscaler put on for a scale-down would make the node useless when it returns from the pool.
    if (author === AUTOSCALER.username && truth.stoppedGoingAt.has(instanceId)) return;
    truth.violated(TIDY, `The ${mark} on ${node.metadata.name}, set by the ${author}, was taken away`);
  });
}

/** The first thing that should be gone from a world at rest, but is not. */
export function leftOver(truth: Truth): string | undefined {
  const { aws, cluster } = truth.world;
  const hasNotice = (id: string) =>
    truth.since(truth.advisedAt.get(id)) < REBALANCE_MARK_MS ||
    aws.machine(id).scheduledEvents.some(({ description }) => !description.startsWith("["));

  for (const node of cluster.store.all(KINDS.nodes)) {
    const id = instanceOf(node);
    const { name, uid } = node.metadata;
    const state = aws.stateOf(id);
    const authors = truth.authors.get(uid);
    // A scale-down that began after the node's return is the autoscaler's to finish or take back.
    const isScaledDownAnew = Number(taintOf(node, TO_BE_DELETED)?.value) * SECOND > (truth.stoppedGoingAt.get(id) ?? 0);
    for (const [mark, author] of authors) {
      if (author === DRAINER.username && mark === "cordon" && aws.machine(id).state === "terminated") {
        return `the drained Node ${name}, whose machine is gone`;
      }
      if (state !== "InService" && state !== "Standby") continue;
      const serves = hasNotice(id) && /PreferNoSchedule|node-drainer\//.test(mark);
      if (author === DRAINER.username && !serves) return `the ${mark} on ${name}, which is ${state}`;
      if (author === AUTOSCALER.username && truth.drained.has(uid) && !mark.includes(CANDIDATE) && !isScaledDownAnew)
        return `the autoscaler's ${mark} on ${name}, which is back in service`;
    }
  }
  // Whoever deletes a Node deletes the only record of which pods are owed their label.
  const isUp = (pod) =>
    aws.machine(instanceUnder(truth, pod)).state === "running" && !truth.lostItsNode.has(instanceUnder(truth, pod));
  const [stray] = cluster.store.all(
    KINDS.pods,
    (pod) => truth.detached.has(pod.metadata.uid) && !pod.metadata.labels[HASH] && !isLeaving(pod) && isUp(pod),
  );
  if (stray) return `the pod ${stray.metadata.name}, without its ${HASH}`;
  // A group's record is kept for as long as the group has something to remember.
  // A dry run changes nothing, not even what a person has written.
  // What drains have taken from a workload is remembered for as long as its successors may take.
  const isRecent =
    truth.since(
      Math.max(
        ...aws.actions.map(({ endedAt }) => endedAt),
        ...truth.spotWarnedAt.values(),
        ...truth.noticeBeganAt.values(),
      ),
    ) <
    truth.settings.readyTimeout + 3 * MINUTE;
  // A Spot drain does not wait for the group's tags, and then goes by the function's own READY_TIMEOUT.
  const wasUntagged =
    truth.world.plan.byTag && [...truth.spotWarnedAt.values()].some((at) => truth.troubleSince(at, "autoscaling"));
  const stays = (name: string) =>
    (name.startsWith("pace-") && (isRecent || wasUntagged)) ||
    name.startsWith("group-") ||
    (name === "controls" && truth.settings.dryRun);
  const [lease] = cluster.store.all(
    KINDS.leases,
    ({ metadata }) => metadata.namespace === "node-drainer" && !stays(metadata.name),
  );
  return lease && `the Lease ${lease.metadata.name}`;
}
