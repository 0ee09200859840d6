import { carriesClusterTag } from "../aws/groups.ts";
import { isOn } from "../aws/machines.ts";
import { iso, SECOND } from "../base/clock.ts";
import { mapLimited } from "../base/collections.ts";
import { PodPlanner } from "../drain/forecast.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { ourHooks } from "../worker/action.ts";
import type { NodePlan, NotFound, PlanAnswer, PlanVerdict, PodPlan } from "./answers.ts";
import { Gaps, type Inspection } from "./inspection.ts";
import { isNotFound } from "./not-found.ts";
import { type PlanTarget, type Subject, subjectsOf } from "./plan-target.ts";
import { waitsBeforeBeginning, waitsForLoadBalancers, waitsForPods, waitsForVolumes } from "./planned-waits.ts";

const WORST_FIRST: PlanVerdict[] = ["never", "unknown", "blocked"];

const worstOf = (verdicts: PlanVerdict[]): PlanVerdict =>
  WORST_FIRST.find((verdict) => verdicts.includes(verdict)) ?? "clear";

const verdictOn = ({ blocker }: PodPlan): PlanVerdict =>
  blocker ? (blocker.kind === "never" ? "never" : "blocked") : "clear";

/** What a drain would do now. Each node of a group is planned as if it were the only one to go. */
export async function plan(inspection: Inspection, target: PlanTarget): Promise<PlanAnswer | NotFound> {
  const { settings, clock } = inspection;
  const gaps = new Gaps();
  const subjects = await subjectsOf(inspection, gaps, target);
  if (isNotFound(subjects)) return subjects;
  const planner = new PodPlanner(inspection);
  const nodes = await mapLimited(subjects, 5, (subject) => planNode(inspection, gaps, planner, subject));
  return {
    outcome: "planned",
    cluster: settings.clusterName,
    at: iso(clock.now()),
    verdict: worstOf(nodes.map(({ verdict }) => verdict)),
    drainTimeoutSeconds: settings.drainTimeout / SECOND,
    onDrainTimeout: settings.onDrainTimeout,
    nodes,
    errors: gaps.errors,
  };
}

async function planNode(inspection: Inspection, gaps: Gaps, planner: PodPlanner, subject: Subject): Promise<NodePlan> {
  const { settings, clock } = inspection;
  const { instanceId = null, machine, group, node } = subject;
  const notes = await whyNoDrain(inspection, gaps, subject);
  const bare: NodePlan = {
    ...{ instanceId, group: group?.name ?? null, node: node?.name ?? null },
    ...{ verdict: "clear", pods: [], waits: [], notes },
  };
  if (machine && !isOn(machine)) {
    return { ...bare, notes: [...notes, `EC2 says that the instance is ${machine.state}, so it would go at once`] };
  }
  if (node === null) return { ...bare, notes: [...notes, "it has no node, so there is nothing to drain"] };
  const planned = node && (await gaps.read(`The pods of ${node.name}`, planner.plan(node)));
  if (!node || !planned) return { ...bare, verdict: "unknown" };

  const kubeletDead = isKubeletDead(node, clock.now());
  const [balancers = [], volumes = []] = await Promise.all([
    machine && gaps.read("The load balancers", waitsForLoadBalancers(inspection, machine)),
    kubeletDead ? [] : gaps.read("The volumes", waitsForVolumes(inspection, node, planned)),
  ]);
  const pods = planned.plans;
  return {
    ...bare,
    verdict: worstOf(pods.map(verdictOn)),
    pods,
    waits: [...waitsBeforeBeginning(settings, node, group), ...balancers, ...waitsForPods(settings, pods), ...volumes],
    notes: kubeletDead ? [...notes, "its kubelet is dead, so pods are evicted but not waited for"] : notes,
  };
}

async function whyNoDrain(inspection: Inspection, gaps: Gaps, { group, node }: Subject): Promise<string[]> {
  const { clusterName, dryRun } = inspection.settings;
  const never = (why: string): string[] => [`${why}, so the function would not drain it`];
  if (!group) return node ? never("it is in no Auto Scaling group") : [];
  if (!carriesClusterTag(group.tags, clusterName)) return never(`group ${group.name} lacks the cluster's tag`);
  const hooks = await gaps.read(`The hooks of ${group.name}`, ourHooks(inspection, group.name));
  if (hooks?.every(({ on }) => on !== "terminate")) return never(`group ${group.name} has no terminate hook of ours`);
  return dryRun ? never("DRY_RUN is on") : [];
}
