import { MINUTE, SECOND } from "../base/clock.ts";
import type { PodView } from "../model/pod.ts";

/** The time that a drain has. */
export interface Window {
  since: number;
  deadline: number;
}

/** From this moment nothing of ours holds the pod back, so that it gets its whole grace period before the deadline. */
export function dueAt(pod: PodView, { since, deadline }: Window): number {
  const margin = Math.min(30 * SECOND, Math.max(2 * SECOND, (deadline - since) / 20));
  return Math.floor(deadline - pod.graceSeconds * SECOND - margin);
}

/** What a moved pod is given to get Ready elsewhere. */
const START_MS = 5 * MINUTE;

/** When a pod that is left to finish must go, if that many pods must stop and start again in a row by the deadline. */
export function leaveBy(pod: PodView, window: Window, starts: number): number {
  const due = dueAt(pod, window);
  const halfway = Math.floor((window.since + window.deadline) / 2);
  return Math.min(due, Math.max(halfway, due - starts * (pod.graceSeconds * SECOND + START_MS)));
}

/** A shorter grace period, if the pod's own would outlast the machine. Never 0, which would forget a running pod. */
export function graceBefore(pod: PodView, deadline: number, now: number): number | undefined {
  const secondsLeft = Math.max(1, Math.floor((deadline - now) / SECOND) - 1);
  return secondsLeft < pod.graceSeconds ? secondsLeft : undefined;
}
