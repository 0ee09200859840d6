import { hash } from "node:crypto";
import { iso, toTheSecond } from "../base/clock.ts";
import type { Blocker } from "../model/blocker.ts";
import { outlivesDeadline } from "../model/group.ts";
import type { NodeEvent } from "../model/node.ts";
import type { PodView } from "../model/pod.ts";
import { WORK, type Work } from "../model/work.ts";
import { ownerOf, titleOf } from "../model/workload.ts";
import { interruptionOf } from "../state/marks.ts";
import { updateTally } from "../state/tally.ts";
import type { Needs } from "./job.ts";

// Events for a team that sees only its own namespace: one for each workload or budget, and drain.

type Reporter = Needs<"times" | "lock" | "tracker" | "postEvent">;

const CAUSES: Partial<Record<Work, string>> = {
  pool: "its instance goes into the warm pool",
  "warm-up": "its instance goes into the warm pool",
  "root-volume": "its root volume is replaced",
  "scale-down": "cluster-autoscaler is scaling down",
};

function spotDeadline({ clock, tracker, times, work }: Reporter): number | undefined {
  return (
    (tracker.latest && interruptionOf(tracker.latest, clock.now())) ?? (work === "spot" ? times.deadline : undefined)
  );
}

function causeOf(job: Reporter): string {
  const { group, instanceId, work, times, lock } = job;
  const asked = times.controls?.orders.findLast((each) => each.instanceId === instanceId && each.kind !== "extend");
  if (spotDeadline(job)) return "EC2 is taking its Spot instance";
  if (asked) return `someone ran node-drainer ${asked.kind}`;
  if (lock.noted.refresh) return `an instance refresh of group ${group.name}`;
  if (group.instances.some(({ id, healthy }) => id === instanceId && !healthy)) return "its instance is unhealthy";
  return CAUSES[work] ?? `Auto Scaling is taking its instance out of group ${group.name}`;
}

/** False if this drain has noted the subject already, in this invocation or an earlier one. */
function isNews({ lock }: Reporter, list: "moved" | "heldBy", subject: string): boolean {
  if (lock.noted.tally?.[list]?.includes(subject)) return false;
  updateTally(lock, (tally) => ({ ...tally, [list]: [...(tally[list] ?? []), subject] }));
  return true;
}

/** An invocation can die before its Lease is written. The Event's name then has the cluster refuse the second one. */
function post({ postEvent, tracker, instanceId, times }: Reporter, event: NodeEvent): void {
  const same = JSON.stringify([instanceId, times.since, event.reason, event.about?.kind, event.about?.name]);
  postEvent(tracker.latest, { ...event, id: hash("sha256", same).slice(0, 20) });
}

/** For a pod that has been told to stop. `kubectl describe` finds an Event by its object's UID, which a Deployment's pod lacks. */
export async function reportMove(
  job: Reporter,
  pod: PodView,
  deploymentUid?: () => Promise<string | undefined>,
): Promise<void> {
  const owner = ownerOf(pod);
  if (!isNews(job, "moved", titleOf(owner))) return;
  const uid = !pod.owner ? pod.uid : owner.kind === pod.owner.kind ? pod.ownerUid : await deploymentUid?.();
  const note = `Evicting its pods from node ${pod.node}, beginning with ${pod.name}. Cause: ${causeOf(job)}`;
  post(job, { type: "Normal", reason: "PodsMoved", note, about: { ...owner, uid } });
}

function atTheDeadline(job: Reporter): string {
  const { settings, group, times, work } = job;
  const spot = spotDeadline(job);
  const deadline = toTheSecond(iso(Math.min(spot ?? times.deadline, times.deadline)));
  if (WORK[work].tentative) return `At ${deadline} the drain is given up, and the pods stay.`;
  const isForced = spot || (settings.onDrainTimeout === "force" && !WORK[work].hurried);
  if (isForced || !outlivesDeadline(group, work))
    return `The machine goes at ${deadline}. Shortly before, its pods are deleted whatever this budget says.`;
  return group.retainsOnAbandon && WORK[work].task === "drain"
    ? `At ${deadline} the drain is abandoned, and the node is kept with its pods until someone acts.`
    : `At ${deadline} the node goes into the warm pool, where its pods run on.`;
}

export function reportBudgets(job: Reporter, blockers: readonly Blocker[]): void {
  for (const blocker of blockers) {
    if (blocker.kind !== "budget" || !isNews(job, "heldBy", blocker.subject)) continue;
    const { subject, uid, healthy, needed } = blocker;
    const [namespace = "", name = ""] = subject.split("/");
    const holds = `Holds the drain of node ${job.tracker.latest?.name} (${healthy} healthy, ${needed} needed).`;
    const about = { apiVersion: "policy/v1", kind: "PodDisruptionBudget", namespace, name, uid };
    post(job, { type: "Warning", reason: "HoldsDrain", note: `${holds} ${atTheDeadline(job)}`, about });
  }
}
