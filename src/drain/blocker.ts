import { count, firstFew } from "../base/text.ts";
import { nameOf } from "../model/pod.ts";
import type { Plan, PodNote } from "../policy/planner.ts";
import type { Wait } from "../worker/job.ts";
import { wait } from "../worker/job.ts";

export const describePod = ({ pod, reason }: PodNote): string => `pod ${nameOf(pod)} ${reason}`;

/** The wait for the pods that still hold the node, if any do. */
export function blockerOf({ holding }: Plan): Wait | undefined {
  if (holding.length === 0) return undefined;
  const blocked = holding.filter(({ state }) => state === "blocked");
  const leaving = holding.filter(({ state }) => state === "leaving");
  const others = holding.filter(({ state }) => state !== "blocked" && state !== "leaving");
  const rest = leaving.length > 2 ? [`${count(leaving.length, "pod")} are shutting down`] : leaving.map(describePod);
  const blocker = [firstFew([...blocked, ...others].map(describePod), 5), ...rest].filter(Boolean).join("; ");
  // Each pod that shuts down causes several events, and only the last pod's matter. A budget's must be acted on at once.
  const underBudget = blocked.length > 0 || others.some(({ state }) => state === "next");
  const calmMs = underBudget ? 0 : Math.min(50, Math.floor(leaving.length / 2));
  return { ...wait(blocker), blockedPods: blocked.length, countdown: leaving.length === holding.length, calmMs };
}
