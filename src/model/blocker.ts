import { unique } from "../base/collections.ts";
import { count, firstFew } from "../base/text.ts";
import type { PlannedWait } from "./plan.ts";
export type PlannedKind =
  | "turn"
  | "pre-drain"
  | "pre-terminate"
  | "replacement"
  | "load-balancer"
  | "replace-first"
  | "last-replica"
  | "work"
  | "budget"
  | "grace-period"
  | "volume"
  | "moved-pods";

interface Traits {
  /** What `plan` calls it. */
  planned?: PlannedKind;
  /** Its words in `plan`, where the usual ones are about a pod. */
  awaited?(subject: string): string;
  /** Set where the words follow a pod's name: it is on its way, next in line, refused by the cluster, or kept by us. */
  pod?: "leaving" | "next" | "blocked" | "kept";
}
type Named = { subject: string };
type Detail = { detail: string };
type Budget = Named & { uid?: string; healthy: number; needed: number; holdsUnready?: boolean };

const kind = <Data extends object = object>(say: (data: Data) => string, traits: Traits = {}) => ({ say, ...traits });
export const describeBudget = ({ subject, healthy, needed }: Budget): string =>
  `budget ${subject} (${healthy} healthy, ${needed} needed)`;
/** For a workload whose pods are IP targets, where Ready is not enough. */
export const goingBy = (targetGroup?: string): string =>
  targetGroup ? `, going by the health checks of ${targetGroup}` : "";
export const unreadyHint = ({ holdsUnready }: Budget): string =>
  holdsUnready ? ", though it is not Ready: unhealthyPodEvictionPolicy: AlwaysAllow would let it go" : "";

/** Everything that can be waited for, and its words. */
const KINDS = {
  error: kind(({ detail }: Detail) => detail),
  unread: kind(({ subject, detail }: Named & Detail) => `${subject.replace(/^T/, "t")} to be read: ${detail}`),
  preparing: kind(({ subject, detail }: Named & Partial<Detail>) => `${subject}${detail ? `: ${detail}` : ""}`),
  idle: kind(() => "a pod to move"),
  "other-invocation": kind(() => "another invocation is working on this instance"),

  "no-node": kind(() => "no node has registered"),
  unreported: kind(({ subject }: Named) => `node ${subject} has not reported yet`),
  "not-ready": kind(({ subject, detail }: Named & Detail) => `node ${subject} is not Ready${detail && `: ${detail}`}`),
  broken: kind(({ subject, detail }: Named & Detail) => `node ${subject} has the condition ${detail}`),
  "start-up-taint": kind(
    ({ subject, detail }: Named & Detail) => `node ${subject} still has the start-up taint ${detail}`,
  ),
  "critical-pod": kind(({ subject }: Named) => `the node's system-node-critical pod ${subject} is not Ready`),
  asleep: kind(({ subject }: Named) => `node ${subject} has not reported since the instance woke up`),
  "earlier-batch": kind(({ subject }: Named) => `the drain of ${subject}, from the refresh's previous batch`),
  canary: kind(({ detail }: Named & Detail) => `the canary to recover: ${detail}`),
  "warm-up": kind(() => "a node to register, or the instance to complete its own warm-up"),
  "warm-node": kind(({ subject }: Named) => `node ${subject} to be Ready`),

  "young-instance": kind(() => "a node, which may still join from so young an instance"),
  "registered-again": kind(() => "its Node, which has registered again"),
  autoscaler: kind(() => "cluster-autoscaler to look at the node again"),
  scheduler: kind(() => "the scheduler to notice the cordon"),
  launch: kind(() => "the group to launch a replacement", { planned: "replacement" }),
  replacement: kind(({ starting }: { starting: string }) => `the node of replacement ${starting} to be Ready`, {
    planned: "replacement",
  }),
  turn: kind(({ limit, setting }: { limit: number; setting: string }) => `its turn (${setting} is ${limit})`, {
    planned: "turn",
  }),
  paused: kind(({ subject, by }: Named & { by: string }) => `resume, as ${by} has paused ${subject}`),
  "pre-drain": kind(({ subject }: Named) => `its own step before the drain: annotation ${subject} to be removed`, {
    planned: "pre-drain",
  }),
  "pre-terminate": kind(({ subject }: Named) => `its own step after the drain: annotation ${subject} to be removed`, {
    planned: "pre-terminate",
  }),
  "group-balancers": kind(() => "Auto Scaling to take it out of the group's own load balancers, before the hook", {
    planned: "load-balancer",
  }),
  "last-target": kind(({ subject }: Named) => `${subject} to have another healthy target`, {
    planned: "load-balancer",
  }),
  "new-connections": kind(({ subject }: Named) => `${subject} to stop sending new connections`, {
    planned: "load-balancer",
  }),
  "open-connections": kind(({ subject }: Named) => `${subject} to finish draining its connections`, {
    planned: "load-balancer",
  }),
  "daemon-target": kind(({ subject }: Named) => `DaemonSet pod ${subject}, an IP target, to stop`, {
    planned: "load-balancer",
  }),
  volume: kind(
    ({ subject, claim }: Named & { claim?: string }) =>
      `volume ${subject}${claim ? ` (claim ${claim})` : ""} to detach`,
    { planned: "volume" },
  ),
  "moved-pods": kind(
    ({ subject, detail }: Named & Partial<Detail>) =>
      `moved pods to be Ready again: ${subject}${detail ? ` ${detail}` : ""}`,
    { planned: "moved-pods" },
  ),

  shutdown: kind(() => "is shutting down", { pod: "leaving" }),
  budget: kind((budget: Budget) => `is held by ${describeBudget(budget)}${unreadyHint(budget)}`, { pod: "blocked" }),
  "next-under-budget": kind((budget: Budget) => `is next under ${describeBudget(budget)}`, { pod: "next" }),
  refusal: kind(({ detail }: Detail) => `cannot be evicted: ${detail}`, { pod: "blocked" }),
  "no-answer": kind(({ detail }: Detail) => `cannot be evicted: ${detail}`, { pod: "kept" }),
  work: kind(({ detail }: Detail) => detail, { pod: "kept" }),
  arrival: kind(() => "stays until it must go, as it has landed on a node that cannot be cordoned", { pod: "kept" }),
  immovable: kind(({ detail }: Detail) => `cannot be moved without harm: ${detail}`, { pod: "kept" }),
  tier: kind(() => "goes after the other pods", { pod: "kept" }),
  "replace-first": kind(({ subject }: Named) => `stays until its successor in ${subject} serves`, {
    pod: "kept",
    planned: "replace-first",
    awaited: (subject) => `the replacement of each pod of ${subject} to be Ready`,
  }),
  "moved-first": kind(({ subject }: Named) => `stays until a moved pod of ${subject} is Ready`, { pod: "kept" }),
  "replica-check": kind(() => "is next, unless another drain is taking a pod of its workload", { pod: "next" }),
  pace: kind(({ subject }: Named) => `stays until the moved pods of ${subject} serve again`, {
    pod: "kept",
    planned: "last-replica",
    awaited: (subject) => `the moved pods of ${subject} to serve again, before more go`,
  }),
  "last-replica": kind(({ subject }: Named) => `stays until ${subject} has a Ready pod on a node that stays`, {
    pod: "kept",
    planned: "last-replica",
    awaited: (subject) => `another replica of ${subject} to be Ready`,
  }),
  "no-successor": kind(({ subject }: Named) => `stays until ${subject} has started another pod`, { pod: "kept" }),
  "takes-traffic": kind(({ subject }: Named) => `stays until ${subject} stops sending it new connections`, {
    pod: "kept",
  }),
  "last-target-pod": kind(({ subject }: Named) => `stays until ${subject} has another healthy target`, { pod: "kept" }),
};

/** Data first and words last. `pod` names the pod that it keeps on the node, if it is about one, and `workload` its owner. */
export type Blocker = {
  [Kind in keyof typeof KINDS]: {
    kind: Kind;
    subject?: string;
    pod?: string;
    workload?: string;
    checkedBy?: string;
  } & Parameters<(typeof KINDS)[Kind]["say"]>[0];
}[keyof typeof KINDS];

export const BLOCKER_KINDS = Object.keys(KINDS);
export const traitsOf = (blocker: Blocker): Traits => KINDS[blocker.kind];
const wordsOf = (blocker: Blocker): string =>
  (KINDS[blocker.kind].say as (data: Blocker) => string)(blocker) + goingBy(blocker.checkedBy);

export function describeBlocker(blocker: Blocker): string {
  if (!blocker.pod) return wordsOf(blocker);
  return `pod ${blocker.pod} ${traitsOf(blocker).pod ? "" : "waits for "}${wordsOf(blocker)}`;
}

/** Says whether it is still the same wait, whatever its counts and messages, and whichever pods are on their way. */
export function keyOf(blockers: readonly Blocker[]): string {
  const lasting = blockers.filter((each) => traitsOf(each).pod !== "leaving");
  const keys = lasting.map(
    ({ kind, subject, pod }) => `${kind === "next-under-budget" ? "budget" : kind} ${subject ?? pod ?? ""}`,
  );
  return unique(keys).sort().join() || "shutdown";
}

/** The refused pods first. What keeps many pods back is said once, and many that shut down are only counted. */
export function describeBlockers(blockers: readonly Blocker[]): string {
  const those = (...states: Array<Traits["pod"]>) => blockers.filter((each) => states.includes(traitsOf(each).pod));
  const held = [
    ...unique(those(undefined).map(wordsOf)),
    ...[...those("blocked"), ...those("next", "kept")].map(describeBlocker),
  ];
  const leaving = those("leaving");
  const rest =
    leaving.length > 2 ? [`${count(leaving.length, "pod")} are shutting down`] : leaving.map(describeBlocker);
  return [firstFew(held, 5), ...rest].filter(Boolean).join("; ");
}

export function plannedWait(blocker: Blocker): PlannedWait | undefined {
  const { planned, awaited } = traitsOf(blocker);
  return (
    planned && {
      kind: planned,
      reason: awaited?.(blocker.subject ?? "").concat(goingBy(blocker.checkedBy)) ?? wordsOf(blocker),
    }
  );
}
