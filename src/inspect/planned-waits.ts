import type { Group } from "../aws/groups.ts";
import type { Machine } from "../aws/machines.ts";
import { SECOND } from "../base/clock.ts";
import { mapLimited, unique } from "../base/collections.ts";
import { formatDuration } from "../config/duration.ts";
import type { Settings } from "../config/settings.ts";
import { clusterTargetGroups } from "../drain/stages/load-balancers.ts";
import type { NodeView } from "../kubernetes/nodes.ts";
import type { PodView } from "../model/pod.ts";
import { nameOf } from "../model/pod.ts";
import type { PlannedWait, PodPlan } from "./answers.ts";
import type { Inspection } from "./inspection.ts";

const waitFor = (kind: PlannedWait["kind"], reason: string): PlannedWait => ({ kind, reason });

export function waitsBeforeBeginning(settings: Settings, node: NodeView, group?: Group): PlannedWait[] {
  const launching = (group?.instances ?? []).filter(
    ({ id, state }) => state.startsWith("Pending") && id !== node.instanceId,
  );
  const limit = settings.maxConcurrentDrains;
  return [
    ...(group?.hasLoadBalancers
      ? [waitFor("load-balancer", "Auto Scaling to take it out of the group's own load balancers, before the hook")]
      : []),
    ...launching.map(({ id }) => waitFor("replacement", `the node of replacement ${id} to be Ready`)),
    ...(limit ? [waitFor("turn", `its turn, should MAX_CONCURRENT_DRAINS=${limit} be reached`)] : []),
  ];
}

export function waitsForPods({ drainTimeout }: Settings, plans: readonly PodPlan[]): PlannedWait[] {
  const evicted = plans.filter(({ action, blocker }) => action === "evict" && !blocker);
  const paced = unique(evicted.flatMap(({ budgets }) => budgets.map(({ name }) => name))).flatMap((name) => {
    const under = evicted.flatMap(({ budgets }) => budgets.filter((budget) => budget.name === name));
    const allowed = under[0]?.allowed ?? 0;
    return allowed > 0 && under.length > allowed
      ? waitFor("budget", `budget ${name}, which lets its ${under.length} pods here go ${allowed} at a time`)
      : [];
  });
  const single = plans.flatMap((plan) => {
    const pod = nameOf(plan);
    if (plan.action === "replace-first") return waitFor("replace-first", `the replacement of ${pod} to be Ready`);
    if (plan.action === "defer") return waitFor("work", `${pod} to finish, until its grace period must begin`);
    const grace = plan.graceSeconds * SECOND;
    return plan.action === "evict" && grace > drainTimeout
      ? waitFor("grace-period", `${pod} to stop, which may take ${formatDuration(grace)}: more than DRAIN_TIMEOUT`)
      : [];
  });
  return [...single, ...paced];
}

export async function waitsForLoadBalancers(inspection: Inspection, machine: Machine): Promise<PlannedWait[]> {
  const candidates = await clusterTargetGroups(inspection, machine);
  const waits = await mapLimited(candidates, 5, async (group) =>
    (await inspection.cloud.targetGroups.stateOf(machine.id, group)) === "absent"
      ? []
      : waitFor("load-balancer", `target group ${group.name} to finish draining its connections`),
  );
  return waits.flat();
}

export async function waitsForVolumes(
  { cluster, scope }: Inspection,
  node: NodeView,
  { pods, plans }: { pods: readonly PodView[]; plans: readonly PodPlan[] },
): Promise<PlannedWait[]> {
  const going = new Set(plans.filter(({ action }) => action !== "leave").map(nameOf));
  const claimsOf = ({ namespace, claims }: PodView) => claims.map((name) => ({ namespace, name }));
  const kept = new Set(pods.flatMap((pod) => (!going.has(nameOf(pod)) && pod.ready ? claimsOf(pod).map(nameOf) : [])));
  const claims = pods.flatMap((pod) => (going.has(nameOf(pod)) ? claimsOf(pod) : []));
  const freed = new Map(claims.filter((claim) => !kept.has(nameOf(claim))).map((claim) => [nameOf(claim), claim]));
  if (freed.size === 0) return [];
  const attached = (await cluster.volumes.followAttachments(scope).read()).filter((each) => each.node === node.name);
  const waits = await mapLimited([...freed.values()], 5, async (claim) => {
    const volume = await cluster.volumes.behindClaim(claim.namespace, claim.name);
    return volume && attached.some((each) => each.volume === volume)
      ? waitFor("volume", `volume ${volume} (claim ${nameOf(claim)}) to detach`)
      : [];
  });
  return waits.flat();
}
