import { MINUTE } from "../base/clock.ts";
import { parseDuration } from "../config/duration.ts";
import { ANNOTATIONS, deletedAt, hasEnded, isTrue, type PodView, typed } from "../model/pod.ts";

/** How long past its grace period, or its end, a pod is waited for. */
export const OVERDUE_MS = MINUTE;

export type Verdict =
  /** Holds nothing up. */
  | { action: "leave"; reason: string; warn?: boolean }
  /** Is on its way out already. */
  | { action: "await"; reason: string; until: number }
  /** Is left to finish, and evicted at `until` or when the deadline calls for it. */
  | { action: "defer"; reason: string; until: number }
  | { action: "evict"; reason: string };

export interface Circumstances {
  now: number;
  kubeletDead: boolean;
  waitForJobs: boolean;
  /** Whether the pod came to the node in place of one that this drain evicted, and would do so again. */
  keepsReturning?(pod: PodView): boolean;
  /** Whether it has `safe-to-evict` from its controller's template. */
  neverFinishes?(pod: PodView): boolean;
}

/** `undefined` asks the next rule. */
type Rule = (pod: PodView, circumstances: Circumstances) => Verdict | undefined;

const untilDone = (reason: string): Verdict => ({ action: "defer", reason, until: Number.POSITIVE_INFINITY });

// One that is being deleted ends before the kubelet removes it. A power-off in between leaves it Terminating.
const finished: Rule = (pod) =>
  hasEnded(pod) && !pod.graceEndsAt ? { action: "leave", reason: "has already ended" } : undefined;

const mirror: Rule = ({ annotations }) =>
  ANNOTATIONS.mirror in annotations
    ? { action: "leave", reason: "is a static pod, which the kubelet owns" }
    : undefined;

const daemon: Rule = ({ owner, annotations }) =>
  owner?.kind === "DaemonSet" || isTrue(annotations[ANNOTATIONS.daemonPod])
    ? { action: "leave", reason: owner ? `belongs to ${owner.kind} ${owner.name}` : "is marked as a daemon" }
    : undefined;

const heldByFinalizer: Rule = (pod) =>
  pod.graceEndsAt !== undefined && pod.hasFinalizers && (pod.containersEnded || hasEnded(pod))
    ? { action: "leave", reason: "has stopped; only a finalizer keeps its record" }
    : undefined;

const terminating: Rule = (pod, { now, kubeletDead }) => {
  const { graceEndsAt, endedAt = Number.POSITIVE_INFINITY } = pod;
  if (graceEndsAt === undefined) return undefined;
  if (kubeletDead) return { action: "leave", reason: "is deleted, but no kubelet is there to confirm it" };
  // A pod that had ended before it was deleted is removed no sooner than that.
  const until = Math.min(graceEndsAt, Math.max(endedAt, deletedAt(pod))) + OVERDUE_MS;
  return now < until
    ? { action: "await", reason: "is shutting down", until }
    : { action: "leave", reason: "is still listed a minute past its grace period", warn: true };
};

const returning: Rule = (pod, { keepsReturning }) =>
  keepsReturning?.(pod)
    ? { action: "leave", reason: "ignores the cordon and came back after its eviction", warn: true }
    : undefined;

const onDeadNode: Rule = (_, { kubeletDead }) =>
  kubeletDead ? { action: "evict", reason: "is on a node whose kubelet is dead" } : undefined;

const released: Rule = (pod) => (pod.released ? { action: "evict", reason: "has a successor" } : undefined);

// It is doing no work, so it has none to finish.
const failing: Rule = (pod) => (pod.failing && !pod.ready ? { action: "evict", reason: "must move" } : undefined);

const doNotDisrupt: Rule = ({ annotations, startedAt }, { now }) => {
  const value = annotations[ANNOTATIONS.doNotDisrupt];
  const reason = `is left to finish (${ANNOTATIONS.doNotDisrupt})`;
  if (isTrue(value)) return untilDone(reason);
  const protectedFor = parseDuration(value ?? "");
  const until = protectedFor ? (startedAt ?? now) + protectedFor : now;
  return now < until ? { action: "defer", reason, until } : undefined;
};

export const asksAutoscalerToWait = ({ annotations }: Pick<PodView, "annotations">): boolean =>
  ["false", "on-completion"].includes(typed(annotations[ANNOTATIONS.safeToEvict]) ?? "");

// On a controller's template the annotation only steers scale-down: such a pod never finishes.
const notSafeToEvict: Rule = (pod, { neverFinishes }) =>
  asksAutoscalerToWait(pod) && !neverFinishes?.(pod)
    ? untilDone(`is left to finish (${ANNOTATIONS.safeToEvict})`)
    : undefined;

const job: Rule = ({ owner, ends }, { waitForJobs }) =>
  waitForJobs && (ends || owner?.kind === "Job")
    ? untilDone(`is left to finish (${owner ? `${owner.kind} ${owner.name}, ` : ""}WAIT_FOR_JOBS)`)
    : undefined;

const RULES = [
  finished,
  mirror,
  daemon,
  heldByFinalizer,
  terminating,
  returning,
  onDeadNode,
  released,
  failing,
  doNotDisrupt,
  notSafeToEvict,
  job,
];

/** The first verdict wins. */
export function judge(pod: PodView, circumstances: Circumstances): Verdict {
  for (const rule of RULES) {
    const verdict = rule(pod, circumstances);
    if (verdict) return verdict;
  }
  if (pod.critical)
    return {
      action: "evict",
      reason: `is critical, so it goes ${pod.nodeCritical ? "last" : "after the pods that can"}`,
    };
  if (pod.ignoresCordon) return { action: "evict", reason: "ignores the cordon, so it goes late, and once" };
  return { action: "evict", reason: "must move" };
}

/** What evicting the pod costs. It never stops an eviction: the machine is going either way. */
export function lossesOf({ owner, emptyDirs }: PodView): string[] {
  return [
    ...(owner ? [] : ["has no controller, so nothing will start it again"]),
    ...(emptyDirs.length > 0 ? [`loses its emptyDir data (${emptyDirs.join(", ")})`] : []),
  ];
}
