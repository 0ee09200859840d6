import { SECOND } from "../base/clock.ts";
import { unique } from "../base/collections.ts";
import { count } from "../base/text.ts";
import { formatDuration } from "../config/duration.ts";
import { describeBudget, unreadyHint } from "../model/blocker.ts";
import type { PlannedWait, PodPlan } from "../model/plan.ts";
import { type BudgetView, isCustomResource, nameOf, type PodView } from "../model/pod.ts";
import { budgetsOver, standingOf } from "./budgets.ts";
import { familyOf, lastHere, serves } from "./replicas.ts";
import { type Circumstances, judge, lossesOf } from "./rules.ts";
import { tierOf } from "./tiers.ts";
import { timetable } from "./timetable.ts";

/** One node's pods, with what was read about them. */
export interface PodScene extends Circumstances {
  pods: readonly PodView[];
  budgets: readonly BudgetView[];
  drainTimeout: number;
  keepsReplicas: boolean;
  rollingOut?: boolean;
  /** The replicas of each pod's workload in the whole cluster, by the pod's UID. */
  replicas: ReadonlyMap<string, { wanted: number; ready: number }>;
  /** The pods whose Deployment opted in to replace-first, by UID, with what stands against it. */
  replaceFirst: ReadonlyMap<string, { obstacle?: string }>;
}

/** The budget, as the Eviction API would judge this pod. */
function obstacleTo(pod: PodView, over: readonly BudgetView[], { pods }: PodScene): PodPlan["blocker"] {
  const [budget] = over;
  if (!budget) return null;
  // Longhorn, CloudNativePG and Strimzi forbid every eviction, and move the pod or lift the budget once a drain begins.
  const operated = over.some((each) => each.operated) || (pod.owner && isCustomResource(pod.owner));
  const wayOut = pod.owner?.kind === "Job" ? "its Job must end" : operated && "its operator must act";
  const lasting = (reason: string): PodPlan["blocker"] =>
    wayOut ? { kind: "now", reason: `${reason}, so ${wayOut}` } : { kind: "never", reason };
  if (over.length > 1) {
    return lasting(`Kubernetes evicts no pod that more than one budget selects (${over.map(nameOf).join(", ")})`);
  }
  const { allowed, currentHealthy, desiredHealthy, expectedPods, alwaysAllowsUnready } = budget;
  if (!pod.ready && (alwaysAllowsUnready || (desiredHealthy > 0 && currentHealthy >= desiredHealthy))) return null;

  const hint = unreadyHint(standingOf(budget, pod)).replace("it is", "the pod is");
  const name = `budget ${nameOf(budget)}`;
  if (expectedPods === 0 && !pod.owner) return lasting(`${name} cannot count a pod that has no controller`);
  const spare = expectedPods - desiredHealthy;
  if (allowed === 0 && expectedPods > 0 && spare <= 0) {
    return lasting(
      `${name} can never allow an eviction: it needs ${desiredHealthy} of ${count(expectedPods, "pod")}${hint}`,
    );
  }
  // Nothing replaces these, so each spends a disruption for good.
  const bare = pods.filter((other) => !other.owner && other.ready && budgetsOver(other, over).length > 0);
  if (bare.indexOf(pod) >= Math.max(spare, allowed, 0)) {
    return lasting(`${name} can spare ${count(spare, "pod")}, and nothing replaces those that go before this one`);
  }
  return allowed > 0
    ? null
    : { kind: "now", reason: `${describeBudget(standingOf(budget))} allows no eviction now${hint}` };
}

/** How many Ready pods the pod's workload has here, if it has none elsewhere. */
function allReadyHere(pod: PodView, { pods, replicas }: PodScene): number {
  if (!serves(pod)) return 0;
  const here = pods.filter((other) => serves(other) && familyOf(other) === familyOf(pod)).length;
  return (replicas.get(pod.uid)?.ready ?? Number.POSITIVE_INFINITY) <= here ? here : 0;
}

const waitsForReplica = (pod: PodView, scene: PodScene): boolean =>
  scene.keepsReplicas &&
  !scene.kubeletDead &&
  allReadyHere(pod, scene) > 0 &&
  (scene.replicas.get(pod.uid)?.wanted ?? 0) > 1;

function lastReplica(pod: PodView, over: readonly BudgetView[], scene: PodScene): PodPlan["losses"] {
  const here = allReadyHere(pod, scene);
  const oneAtATime = here > 1 && over.some(({ desiredHealthy }) => desiredHealthy > 0);
  if (here === 0 || oneAtATime || waitsForReplica(pod, scene)) return [];
  const workload = familyOf(pod).replace(`${pod.namespace}/`, "");
  const reason =
    here === 1 ? `is the last Ready replica of ${workload}` : `goes with all ${here} Ready replicas of ${workload}`;
  return [{ kind: "last-replica", reason }];
}

function planFor(pod: PodView, scene: PodScene): Omit<PodPlan, "step" | "latestStartSeconds"> {
  const { action, reason } = judge(pod, scene);
  const { namespace, name, owner, graceSeconds } = pod;
  const plain = {
    ...{ namespace, name, owner: owner ? `${owner.kind}/${owner.name}` : null, action, reason, graceSeconds },
    ...{ budgets: [], blocker: null, losses: [] },
  };
  if (action === "leave" || action === "await") return plain;

  const over = budgetsOver(pod, scene.budgets);
  const budgets = over.map((budget) => {
    const { allowed, currentHealthy, desiredHealthy } = budget;
    return { name: nameOf(budget), allowed, currentHealthy, desiredHealthy };
  });
  const lost = (kind: "no-controller" | "empty-dir", reasons: string[]) =>
    reasons.map((why) => ({ kind, reason: why }));
  const emptyDirs = lossesOf(pod).slice(owner ? 0 : 1);
  const losses = [...lost("no-controller", lossesOf({ ...pod, emptyDirs: [] })), ...lost("empty-dir", emptyDirs)];
  const optedIn = scene.replaceFirst.get(pod.uid);
  if (optedIn && !optedIn.obstacle) {
    return { ...plain, action: "replace-first", reason: "stays until its replacement is Ready", budgets, losses };
  }
  return {
    ...plain,
    reason: optedIn ? `cannot be replaced first: ${optedIn.obstacle}` : reason,
    budgets,
    // A dead kubelet's pods do not hold the drain, whatever their budget says.
    blocker: scene.kubeletDead ? null : obstacleTo(pod, over, scene),
    losses: [...lastReplica(pod, over, scene), ...losses],
  };
}

export interface PodForecast {
  pod: PodView;
  plan: PodPlan;
  /** It would stay until another replica is Ready. */
  lastReplica: boolean;
}

export const isMoving = ({ action }: Pick<PodPlan, "action">): boolean => action !== "leave" && action !== "await";

/** What a drain would do with each pod, in order. */
export function forecastPods(scene: PodScene): PodForecast[] {
  const { now, drainTimeout, budgets, rollingOut } = scene;
  const planned = scene.pods.map((pod) => ({ pod, tier: tierOf(pod), plan: planFor(pod, scene) }));
  const moving = planned.flatMap(({ pod, plan }) => (isMoving(plan) ? pod : []));
  const keepsLast = (pod: PodView): boolean => waitsForReplica(pod, scene);
  const slotOf = timetable(
    { since: now, deadline: now + drainTimeout },
    { pods: moving, budgets, keepsLast, rollingOut },
  );
  const lasts = lastHere(moving.filter(keepsLast), []);
  const tiers = unique(planned.flatMap(({ tier, plan }) => (plan.action === "leave" ? [] : tier))).sort();
  const place = ({ step }: PodPlan): number => step ?? tiers.length + 1;
  return planned
    .map(({ pod, tier, plan }) => {
      const step = plan.action === "leave" ? null : tiers.indexOf(tier) + 1;
      const verdict = judge(pod, scene);
      const ownEnd = verdict.action === "defer" && plan.action === "defer" ? verdict.until : Number.POSITIVE_INFINITY;
      const latest = Math.max(0, Math.round((Math.min(ownEnd, slotOf(pod).startAt) - now) / SECOND));
      const lastReplica = lasts.includes(pod);
      const reason = lastReplica && plan.action === "evict" ? "stays until another replica is Ready" : plan.reason;
      return {
        pod,
        lastReplica,
        plan: { ...plan, reason, step, latestStartSeconds: isMoving(plan) ? latest : null },
      };
    })
    .sort((one, other) => place(one.plan) - place(other.plan) || nameOf(one.pod).localeCompare(nameOf(other.pod)));
}

/** What the evictions themselves would wait for. */
export function waitsOfPods(plans: readonly PodPlan[], drainTimeout: number): PlannedWait[] {
  const budgets = plans.flatMap((plan) => (plan.action === "evict" && !plan.blocker ? plan.budgets : []));
  const paced = unique(budgets.map(({ name }) => name)).flatMap((name): PlannedWait[] => {
    const under = budgets.filter((budget) => budget.name === name);
    const allowed = under[0]?.allowed ?? 0;
    const reason = `budget ${name}, which lets its ${under.length} pods here go ${allowed} at a time`;
    return allowed > 0 && under.length > allowed ? [{ kind: "budget", reason }] : [];
  });
  const single = plans.flatMap((plan): PlannedWait[] => {
    const pod = nameOf(plan);
    if (plan.action === "defer")
      return [
        {
          kind: "work",
          reason: `${pod} to finish, for ${formatDuration((plan.latestStartSeconds ?? 0) * SECOND)} at most`,
        },
      ];
    const grace = plan.graceSeconds * SECOND;
    const reason = `${pod} to stop, which may take ${formatDuration(grace)}: more than DRAIN_TIMEOUT`;
    return plan.action === "evict" && grace > drainTimeout ? [{ kind: "grace-period", reason }] : [];
  });
  return [...single, ...paced];
}
