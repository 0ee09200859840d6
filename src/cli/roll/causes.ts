import { unique } from "../../base/collections.ts";
import { firstFew } from "../../base/text.ts";
import type { CheckAnswer, Finding, InstanceStatus, PlanAnswer } from "../../inspect/answers.ts";
import { shell } from "../../inspect/shell.ts";
import { nameOf } from "../../model/pod.ts";
import type { RollOptions } from "./options.ts";
import { type Proposal, rollbackObstacle } from "./proposal.ts";

/** A reason not to start. */
export interface Cause {
  group: string | null;
  reason: string;
  fix: string | null;
}

/** Only warnings to `check`, but under them a roll-out could replace nodes without draining them. */
const NO_DRAIN: Array<Finding["check"]> = ["function", "dry-run", "terminate-hook"];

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

/** What Auto Scaling cannot do for such a group. */
export function weighSetup(proposal: Proposal, { all, rollback }: RollOptions): Cause[] {
  const { group, target, ssmImage } = proposal;
  const causes: Array<Omit<Cause, "group">> = [];
  const obstacle = group.skipMatchingObstacle ?? (ssmImage && !target ? "an image from Systems Manager" : undefined);
  if (obstacle && !all) {
    const reason = `Auto Scaling cannot replace only the outdated instances of a group with ${obstacle}`;
    causes.push({ reason, fix: "Use --all, which replaces every instance." });
  }
  if (target?.ssmImage) {
    const reason = `Auto Scaling cannot roll to version ${target.version}, whose image is a Systems Manager parameter`;
    causes.push({ reason, fix: "Set the group to that version, and use --all in place of --to." });
  }
  if (group.paused) causes.push({ reason: `${group.paused.by} has paused its drains`, fix: "node-drainer resume" });
  const irreversible = rollback && rollbackObstacle(proposal);
  if (irreversible) {
    causes.push({ ...irreversible, reason: `Auto Scaling could not roll the group back: ${irreversible.reason}` });
  }
  return causes.map((cause) => ({ group: group.name, ...cause }));
}

/** How the version that would be rolled out has failed before. */
export function failuresOf({ group, target }: Proposal): string[] {
  // A function of the first release gives neither.
  const { templates = [], failedVersions = [] } = group;
  return failedVersions
    .filter(({ template }) => (target?.templates ?? templates).includes(template))
    .map(({ template, reason, at }) => `${template} failed a roll-out at ${at.replace(/\.\d+Z$/, "Z")}: ${reason}`);
}

/** A version that has failed a roll-out is refused. Any other stop is only mentioned. */
export function weighHistory(proposal: Proposal, { retry }: RollOptions): { causes: Cause[]; remarks: string[] } {
  const { name, refresh } = proposal.group;
  const failures = failuresOf(proposal);
  const fix = "Roll out a mended version, or give --retry to try this one again.";
  if (failures.length > 0 && !retry)
    return { causes: failures.map((reason) => ({ group: name, reason, fix })), remarks: [] };
  const failed = /Failed|Rollback/.test(refresh?.status ?? "") ? (refresh?.statusReason ?? refresh?.status) : undefined;
  const stop = refresh?.stoppedBecause ?? failed;
  const remarks = failures.length === 0 && stop ? [`the last roll-out was stopped: ${stop}`] : failures;
  return { causes: [], remarks };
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
  // A function of the first release does not look ahead, and a very large plan may not.
  const { darkWorkloads, notes = [] } = plan;
  const names = new Set(nodes.map(({ node }) => node));
  const dark = (darkWorkloads ?? []).filter((workload) => workload.nodes.some((node) => names.has(node)));
  const remarks = unique([
    ...notes,
    ...dark.map((workload) => `${workload.kind} ${nameOf(workload)} would have no Ready pod: ${workload.reason}`),
    ...pods.flatMap(({ pod, name }) => (pod.fits === false ? `${name} will not fit: ${pod.fitReason}` : [])),
    ...pods.flatMap(({ pod: { blocker, losses, action, reason }, name }) => [
      ...(blocker?.kind === "now" ? [`${name} must wait: ${blocker.reason}`] : []),
      ...(action === "defer" ? [`${name} ${reason}`] : []),
      ...losses.flatMap((loss) => (darkWorkloads && loss.kind === "last-replica" ? [] : `${name} ${loss.reason}`)),
    ]),
  ]);
  return { causes, remarks, moving: pods.filter(({ pod }) => pod.action !== "leave").length };
}
