import { firstFew } from "../../base/text.ts";
import type { CheckAnswer, Finding, GroupStatus, InstanceStatus, PlanAnswer } from "../../inspect/answers.ts";
import { shell } from "../../inspect/shell.ts";
import { nameOf } from "../../model/pod.ts";

/** A reason not to start. */
export interface Cause {
  group: string | null;
  reason: string;
  fix: string | null;
}

const GOING_ANYWAY = ["draining", "terminating", "retained"];
/** Only warnings to `check`, but under them a roll-out could replace nodes without draining them. */
const NO_DRAIN: Array<Finding["check"]> = ["function", "dry-run", "terminate-hook"];

/** An instance that cannot be judged may be outdated: Auto Scaling decides. */
export const toReplace = ({ instances }: GroupStatus, all: boolean): InstanceStatus[] =>
  instances.filter(({ state, outdated }) => !GOING_ANYWAY.includes(state) && (all || outdated !== false));

/** Of the findings that concern these groups: those that forbid a roll-out, and the other warnings. */
export function weighFindings({ findings }: CheckAnswer, groups: string[]): { causes: Cause[]; warnings: Finding[] } {
  const about = findings.filter(({ group }) => group === null || groups.includes(group));
  const relevant = about.filter(({ level }) => level !== "ok");
  const noWorkers = about
    .filter(({ check }) => check === "no-workers")
    .map((finding) => ({ ...finding, fix: "Replace its instances with kops rolling-update." }));
  const forbids = ({ level, check }: Finding): boolean => level === "error" || NO_DRAIN.includes(check);
  return {
    causes: [...relevant.filter(forbids), ...noWorkers].map(({ group, message, fix }) => ({
      group,
      reason: message,
      fix,
    })),
    warnings: relevant.filter((finding) => !forbids(finding)),
  };
}

export function weighSkipping({ name, skipMatchingObstacle }: GroupStatus, all: boolean): Cause[] {
  if (all || !skipMatchingObstacle) return [];
  const reason = `Auto Scaling cannot replace only the outdated instances of a group with ${skipMatchingObstacle}`;
  return [{ group: name, reason, fix: "Use --all, which replaces every instance." }];
}

/** A refresh waits an hour for such instances, and then fails. */
export function weighInstances(group: string, going: readonly InstanceStatus[]): Cause[] {
  const cause = (held: InstanceStatus[], how: string, fix: (ids: string[]) => string): Cause[] => {
    const ids = held.map(({ instanceId }) => instanceId);
    return ids.length > 0
      ? [{ group, reason: `a refresh cannot replace what is ${how}: ${firstFew(ids, 5)}`, fix: fix(ids) }]
      : [];
  };
  return [
    ...cause(
      going.filter(({ protectedFromScaleIn, state }) => protectedFromScaleIn && state !== "warm"),
      "protected from scale-in",
      (ids) =>
        shell`aws autoscaling set-instance-protection --auto-scaling-group-name ${group} --no-protected-from-scale-in --instance-ids ${ids}`,
    ),
    ...cause(
      going.filter(({ state }) => state === "standby"),
      "on standby",
      (ids) => shell`aws autoscaling exit-standby --auto-scaling-group-name ${group} --instance-ids ${ids}`,
    ),
  ];
}

/** Judges only the nodes that would be replaced. */
export function weighPlan(plan: PlanAnswer, group: string, going: readonly InstanceStatus[]) {
  const ids = new Set<string | null>(going.map(({ instanceId }) => instanceId));
  const nodes = plan.nodes.filter(({ instanceId }) => ids.has(instanceId));
  const pods = nodes.flatMap(({ node, pods }) => pods.map((pod) => ({ node, pod, name: nameOf(pod) })));
  const causes = pods.flatMap(({ node, pod: { blocker }, name }): Cause[] => {
    if (blocker?.kind !== "never") return [];
    const reason = `the drain of ${node} could never finish, because of pod ${name}: ${blocker.reason}`;
    return [
      {
        group,
        reason,
        fix: "Relax the budget or add a replica. A Deployment with one replica can opt in to node-drainer/replace-first.",
      },
    ];
  });
  if (nodes.some(({ verdict }) => verdict === "unknown")) {
    causes.push({ group, reason: `what a drain would do is not known: ${plan.errors[0]}`, fix: null });
  }
  const remarks = pods.flatMap(({ pod: { blocker, losses, action, reason }, name }) => [
    ...(blocker?.kind === "now" ? [`${name} must wait: ${blocker.reason}`] : []),
    ...(action === "defer" ? [`${name} ${reason}`] : []),
    ...losses.map((loss) => `${name} ${loss.reason}`),
  ]);
  return { causes, remarks, moving: pods.filter(({ pod }) => pod.action !== "leave").length };
}
