import { SECOND } from "../../base/clock.ts";
import { unique } from "../../base/collections.ts";
import { count } from "../../base/text.ts";
import { formatDuration } from "../../config/duration.ts";
import { describeBudget, unreadyHint } from "../../model/blocker.ts";
import type { PlannedWait, PodPlan } from "../../model/plan.ts";
import { type BudgetView, isCustomResource, nameOf, type PodView } from "../../model/pod.ts";
import { titlesOf, type Workload } from "../../model/workload.ts";
import { budgetFacts, budgetsOver } from "../../policy/budgets.ts";
import { lossesOf } from "../../policy/rules.ts";
import { tierOf } from "../../policy/tiers.ts";
import { isProtected, needsSuccessorFirst, type Standing, whyDark } from "../../workloads/standing.ts";
import type { Action, Hold, Scene } from "../stage.ts";

/** The budget, as the Eviction API would judge this pod. */
function obstacleTo(
  pod: PodView,
  over: readonly BudgetView[],
  { pods }: Scene,
  standing?: Standing,
): PodPlan["blocker"] {
  const [budget] = over;
  if (!budget) return null;
  // Longhorn, CloudNativePG and Strimzi forbid every eviction, and move the pod or lift the budget once a drain begins.
  const operated = over.some((each) => each.operated) || (pod.owner && isCustomResource(pod.owner));
  const wayOut =
    pod.owner?.kind === "Job" ? "its Job must end" : pod.ends ? "it must end" : operated && "its operator must act";
  const lasting = (reason: string): PodPlan["blocker"] =>
    wayOut ? { kind: "now", reason: `${reason}, so ${wayOut}` } : { kind: "never", reason };
  if (over.length > 1) {
    return lasting(`Kubernetes evicts no pod that more than one budget selects (${over.map(nameOf).join(", ")})`);
  }
  const { allowed, currentHealthy, desiredHealthy, expectedPods, alwaysAllowsUnready } = budget;
  if (!pod.ready && (alwaysAllowsUnready || (desiredHealthy > 0 && currentHealthy >= desiredHealthy))) return null;

  const hint = unreadyHint(budgetFacts(budget, pod)).replace("it is", "the pod is");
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
  // The successor of one that tolerates the cordon can start on this node, and open the budget.
  if (
    standing?.successor.starts === "never" &&
    !pod.ignoresCordon &&
    standing.here.indexOf(pod) >= Math.max(spare, allowed, 0)
  ) {
    return lasting(`${name} can spare ${count(spare, "pod")}, and no successor can start: ${standing.successor.why}`);
  }
  return allowed > 0
    ? null
    : { kind: "now", reason: `${describeBudget(budgetFacts(budget))} allows no eviction now${hint}` };
}

/** How many Ready pods a workload has, and why it would have none for a while if they were all on nodes that go. */
export interface Exposure {
  workload: Workload;
  ready: number;
  why?: string;
}

export function exposureOf(standing: Standing, { settings, budgets }: Scene): Exposure {
  const { workload, controller, ample, pods, here, successor } = standing;
  const ready = ample && controller ? controller.ready : pods.filter((pod) => pod.ready).length;
  const exposed = (why?: string): Exposure => ({ workload, ready, why });
  // A budget lets them go one at a time.
  const budgeted = here.some((pod) => budgetsOver(pod, budgets).some(({ desiredHealthy }) => desiredHealthy > 0));
  if (ready > 1 && budgeted) return exposed();
  if (isProtected(standing, settings)) return exposed(successor.starts === "never" ? successor.why : whyDark(standing));
  return ready === 1
    ? exposed("its only working replica stops before another starts")
    : exposed(`its ${ready} Ready pods would go at once: no budget, and KEEP_SERVING=off`);
}

function lastReplica(pod: PodView, standing: Standing | undefined, scene: Scene): PodPlan["losses"] {
  if (!standing || !pod.ready) return [];
  const { here, title } = standing;
  const { ready, why } = exposureOf(standing, scene);
  if (!why || ready > here.length) return [];
  const name = title.replace(`${pod.namespace}/`, "");
  const reason =
    here.length === 1
      ? `is the last Ready replica of ${name}`
      : `goes with all ${here.length} Ready replicas of ${name}`;
  return [{ kind: "last-replica", reason }];
}

function planFor(
  pod: PodView,
  standing: Standing | undefined,
  scene: Scene,
): Omit<PodPlan, "step" | "latestStartSeconds" | "heldFor"> {
  const { action, reason } = scene.judge(pod);
  const { namespace, name, owner, graceSeconds } = pod;
  const plain = {
    ...{ namespace, name, owner: owner ? `${owner.kind}/${owner.name}` : null, workload: titlesOf(pod)[0] ?? null },
    ...{ action, reason, graceSeconds, budgets: [], blocker: null, losses: [] },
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
  const protectedBy = pod.ready && standing && isProtected(standing, scene.settings) ? standing : undefined;
  if (protectedBy && (needsSuccessorFirst(protectedBy) || protectedBy.allowance === 0)) {
    // Kubernetes evicts no pod that two budgets select, successor or not.
    const blocker = over.length > 1 ? obstacleTo(pod, over, scene) : null;
    const reason = "stays until its replacement is Ready";
    return { ...plain, action: "replace-first", reason, budgets, blocker, losses };
  }
  const obstacle =
    protectedBy?.mayTake === 0 || over.some(({ allowed }) => allowed === 0) ? protectedBy?.successor.why : undefined;
  return {
    ...plain,
    reason: obstacle && action === "evict" ? `cannot be replaced first: ${obstacle}` : reason,
    budgets,
    // A dead kubelet's pods do not hold the drain, whatever their budget says.
    blocker: scene.terms.kubeletDead ? null : obstacleTo(pod, over, scene, standing),
    losses: [...lastReplica(pod, standing, scene), ...losses],
  };
}

const REASONS: Partial<Record<string, string>> = {
  "last-replica": "stays until another replica is Ready",
  pace: "stays until the replicas before it serve again",
};

/** What a drain would do with each pod, in order. */
export function forecastPods(
  scene: Scene,
  standings: readonly Standing[],
  holds: readonly Hold[],
  actions: readonly Action[],
): PodPlan[] {
  const { now, pods, judge, slotOf } = scene;
  const tiers = unique(pods.flatMap((pod) => (judge(pod).action === "leave" ? [] : tierOf(pod)))).sort();
  const order = ({ step }: PodPlan): number => step ?? tiers.length + 2;
  return pods
    .map((pod): PodPlan => {
      const plan = planFor(
        pod,
        standings.find(({ title }) => title === titlesOf(pod)[0]),
        scene,
      );
      const verdict = judge(pod);
      const ownEnd = verdict.action === "defer" && plan.action === "defer" ? verdict.until : Number.POSITIVE_INFINITY;
      const latest = Math.max(0, Math.round((Math.min(ownEnd, slotOf(pod).startAt) - now) / SECOND));
      const heldFor = unique(
        holds.flatMap(({ on, blocker }) => (typeof on !== "string" && on.includes(pod.uid) ? blocker.kind : [])),
      );
      if (plan.action === "leave" && actions.some(({ takes }) => takes?.includes(pod.uid))) {
        const reason = "is an IP target, so it is deleted last";
        return { ...plan, action: "evict", reason, heldFor, step: tiers.length + 1, latestStartSeconds: null };
      }
      const paced = plan.action === "evict" ? heldFor.flatMap((kind) => REASONS[kind] ?? [])[0] : undefined;
      return {
        ...{ ...plan, heldFor, reason: paced ?? plan.reason },
        step: plan.action === "leave" ? null : tiers.indexOf(tierOf(pod)) + 1,
        latestStartSeconds: scene.toEvict.includes(pod) ? latest : null,
      };
    })
    .sort((one, other) => order(one) - order(other) || nameOf(one).localeCompare(nameOf(other)));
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
