import { count } from "../../base/text.ts";
import { formatDuration } from "../../config/duration.ts";
import type { CheckAnswer } from "../../inspect/answers.ts";
import { found } from "../exit.ts";
import type { Session } from "../session.ts";
import { indented, type Line, styled, table } from "../text.ts";
import { findingLines } from "../views/check.ts";
import { batchSizes, checkpointFor, describeBatch } from "./batch.ts";
import { type Cause, weighFindings, weighHistory, weighInstances, weighPlan, weighSetup } from "./causes.ts";
import { canaryOf, type RollOptions } from "./options.ts";
import { type Proposal, rollbackObstacle, staying } from "./proposal.ts";

const MAX_REMARKS = 15;

export interface Preflight {
  /** What speaks against starting. */
  causes: Cause[];
  /** Those of them that `--retry` overrides, and `--force` does not. */
  failedBefore: Cause[];
  warnings: Array<{ group: string | null; message: string }>;
}

/** Says what would happen, and returns what speaks against it. */
export async function preflight(
  { source, out }: Session,
  checked: CheckAnswer,
  proposals: readonly Proposal[],
  options: RollOptions,
): Promise<Preflight> {
  const names = proposals.map(({ group }) => group.name);
  const findings = weighFindings(checked, names);
  out.print(...findingLines(checked.cluster, findings.warnings));
  const result: Preflight = {
    causes: findings.causes,
    failedBefore: [],
    warnings: findings.warnings.map(({ group, message }) => ({ group, message })),
  };
  for (const proposal of proposals) {
    const { group, going, capacity, gaps } = proposal;
    const { name, instances } = group;
    const batch = batchSizes(options.batch, capacity).most;
    const plan = weighPlan(found(await source.plan({ group: name, batch, replaced: true })), name, going);
    const history = weighHistory(proposal, options);
    result.failedBefore.push(...history.causes);
    result.causes.push(
      ...history.causes,
      ...weighSetup(proposal, options),
      ...weighInstances(name, going),
      ...plan.causes,
    );
    const remarks = [...history.remarks, ...gaps, ...plan.remarks];
    result.warnings.push(...remarks.map((message) => ({ group: name, message })));
    const hidden = remarks.length - MAX_REMARKS;
    const shown = [
      ...remarks.slice(0, MAX_REMARKS),
      ...(hidden > 0 ? [`and ${hidden} more: see node-drainer plan`] : []),
    ];
    const what = `${going.length} of ${count(instances.length, "instance")} to replace`;
    const pace = describeBatch(options.batch, capacity);
    out.print(
      [styled("bold", `Group ${name}`), `: ${what}, ${pace}, ${count(plan.moving, "pod")} to move`],
      ...indented([...table(termsOf(proposal, options)), ...shown.map((remark) => [styled("yellow", remark)])]),
    );
  }
  return result;
}

function termsOf(proposal: Proposal, options: RollOptions): string[][] {
  const { group, target, setup, going, warmUpSeconds } = proposal;
  const canary = going.length > 0 ? canaryOf(options) : undefined;
  const size = staying(group).length;
  const most = canary ? checkpointFor(canary.instances, going.length, size).instances : 0;
  const first = `${most > 1 && going.length < size ? "up to " : ""}${count(most, "instance")}`;
  const rollsBack = options.rollback && !rollbackObstacle(proposal);
  const terms = {
    "to:": target && `${target.templates[0]}${target.saved ? "" : ", which the group keeps only on success"}`,
    "canary:": canary && `${first} first, then a soak of ${formatDuration(canary.soakMs)}`,
    "alarms:": options.alarms?.join(", "),
    "warm-up:": warmUpSeconds && `${formatDuration(warmUpSeconds * 1000)}, for the load balancer's health checks`,
    "if stopped:": rollsBack && `back to version ${setup?.templates[0]?.version}`,
  };
  return Object.entries(terms).flatMap(([title, text]) => (text ? [[title, text]] : []));
}

export function causeLines(causes: readonly Cause[], title: Line): Line[] {
  const rows = causes.flatMap(({ group, reason, fix }) => [
    [`${group ?? "cluster"}:`, reason],
    ...(fix ? [[styled("dim", "fix:"), styled("cyan", fix)]] : []),
  ]);
  return [[], title, ...indented(table(rows))];
}
