import { iso, SECOND, sleep, within } from "../base/clock.ts";
import { mapLimited } from "../base/collections.ts";
import { count } from "../base/text.ts";
import type { NodeView } from "../model/node.ts";
import { deletedAt, nameOf, type PodView } from "../model/pod.ts";
import { WORK } from "../model/work.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { judge } from "../policy/rules.ts";
import { editNode } from "../state/edit-node.ts";
import { cordonUnlessLeaving, type Leaving } from "../state/marks.ts";
import { updateTally, withForced, withPods } from "../state/tally.ts";
import { type Complete, type Needs, proceed } from "./job.ts";
import { reportMove } from "./owner-report.ts";
import type { Reader, Runtime } from "./runtime.ts";

export const RELEASE_GRACE_SECONDS = 30;
/** The cluster may be the very reason for the release. */
const CLUSTER_READ_MS = 3 * SECOND;

/** The pods that a drain would still wait for. */
export async function podsStillToGo(
  { cluster, clock }: Pick<Reader, "cluster" | "clock">,
  node: NodeView,
): Promise<PodView[]> {
  const pods = await cluster.pods.on(node.name);
  const now = clock.now();
  const circumstances = { now, kubeletDead: isKubeletDead(node, now), waitForJobs: false };
  return pods.filter((pod) => judge(pod, circumstances).action !== "leave");
}

interface Stopped {
  /** Those that this call deleted, and those that had not stopped in the end. */
  deleted: PodView[];
  left: PodView[];
  /** Why a pod could not be told. */
  refusal?: string;
}

/**
 * Deletes the node's pods past any budget, and gives them a short time to stop. The function does this for a release,
 * and the command where no invocation is at work. `undefined` if the cluster does not list them.
 */
export async function stopPods(
  clients: Pick<Runtime, "cluster" | "clock">,
  node: NodeView,
  leaving: Pick<Leaving, "work" | "since">,
  confirm: () => Promise<void>,
  releasedAt = clients.clock.now(),
): Promise<Stopped | undefined> {
  const { cluster, clock } = clients;
  const read = () => within(clock, CLUSTER_READ_MS, podsStillToGo(clients, node)).catch(() => undefined);
  const found = await read();
  if (!found) return undefined;
  // Whoever takes over does not start their time again. The second is for what the cluster has cut off.
  const toldAt = found.map((pod) => (pod.graceEndsAt ? deletedAt(pod) + SECOND : clock.now()));
  const until = Math.min(clock.now(), Math.max(releasedAt, ...toldAt)) + RELEASE_GRACE_SECONDS * SECOND;
  const [deleted, refusals] = [new Set<PodView>(), new Map<PodView, string>()];
  const tell = async (pod: PodView): Promise<void> => {
    await confirm();
    const outcome = await cluster.pods.delete(
      pod,
      pod.graceSeconds > RELEASE_GRACE_SECONDS ? RELEASE_GRACE_SECONDS : undefined,
    );
    if (outcome.kind === "accepted") deleted.add(pod);
    if (outcome.kind === "refused") refusals.set(pod, outcome.message);
  };
  // Or their successors would land here.
  const cordoning = found.length > 0 && editNode(cluster.nodes, node, cordonUnlessLeaving(leaving), confirm);
  if (cordoning) await within(clock, CLUSTER_READ_MS, cordoning).catch(() => {});
  let left = found;
  while (left.some((pod) => !refusals.has(pod)) && clock.now() < until) {
    const untold = left.filter((pod) => !pod.graceEndsAt && !deleted.has(pod) && !refusals.has(pod));
    await within(clock, until - clock.now(), mapLimited(untold, 25, tell));
    await sleep(clock, SECOND / 2);
    const still = await read();
    left = left.filter(({ uid }) => still?.some((pod) => pod.uid === uid) ?? true);
  }
  return { deleted: [...deleted], left, refusal: [...refusals.values()][0] };
}

/** The end of a wait that a person has released. */
export async function released(
  job: Needs<"cluster" | "times" | "lock" | "tracker" | "confirm" | "postEvent">,
  reason: string,
): Promise<Complete> {
  const { clock, tracker, lock, times, work } = job;
  if (WORK[work].task === "gate") return proceed(reason);
  const node = await within(clock, CLUSTER_READ_MS, tracker.find(true)).catch(() => tracker.latest);
  const releasedAt = times.steering.release && Date.parse(times.steering.release.at);
  const leaving = { work, since: iso(times.since) };
  const stopped = node && (await stopPods(job, node, leaving, () => job.confirm(), releasedAt));
  if (!stopped) return proceed(reason);
  for (const pod of stopped.deleted) await reportMove(job, pod);
  const [deleted, left] = [stopped.deleted.map(nameOf), stopped.left.map(nameOf)];
  updateTally(lock, (tally) => withPods(deleted.reduce(withForced, tally), left, false));
  const pods = [
    ...deleted.map((pod) => `${pod} was deleted`),
    ...left.flatMap((pod) => (deleted.includes(pod) ? [] : `${pod} had not stopped`)),
  ];
  return pods.length > 0
    ? { ...proceed(`${reason}, with ${count(pods.length, "pod")} left`), pods, forced: true }
    : proceed(reason);
}
