import { iso, SECOND } from "../base/clock.ts";
import { mapLimited } from "../base/collections.ts";
import { Forecaster } from "../drain/forecast.ts";
import { carriesClusterTag } from "../model/group.ts";
import { isOn } from "../model/machine.ts";
import type { PlanTarget, PodPlan } from "../model/plan.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { ourHooks } from "../worker/action.ts";
import type { NodePlan, NotFound, PlanAnswer, PlanVerdict } from "./answers.ts";
import { Gaps, type Inspection } from "./inspection.ts";
import { isNotFound } from "./not-found.ts";
import { type Subject, subjectsOf } from "./plan-target.ts";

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
  const forecaster = new Forecaster(inspection);
  const nodes = await mapLimited(subjects, 5, (subject) => planNode(inspection, gaps, forecaster, subject));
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

async function planNode(
  inspection: Inspection,
  gaps: Gaps,
  forecaster: Forecaster,
  subject: Subject,
): Promise<NodePlan> {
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
  const planned = node && (await forecaster.of({ node, group, machine }, gaps.read));
  if (!node || !planned) return { ...bare, verdict: "unknown" };
  const dead = isKubeletDead(node, inspection.clock.now())
    ? ["its kubelet is dead, so pods are evicted but not waited for"]
    : [];
  return { ...bare, ...planned, verdict: worstOf(planned.pods.map(verdictOn)), notes: [...notes, ...dead] };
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
