import { SECOND, toTheSecond } from "../../base/clock.ts";
import { formatDuration } from "../../config/duration.ts";
import type {
  ControlStatus,
  GroupStatus,
  InstanceStatus,
  RefreshStatus,
  StatusAnswer,
  WaitStatus,
} from "../../inspect/answers.ts";
import { heading, indented, type Line, type Span, type Style, styled, table, textOf } from "../text.ts";
import { gapLines } from "./gaps.ts";
import { policyRows } from "./policy.ts";

const STYLES: Partial<Record<InstanceStatus["state"], Style>> = {
  "in-service": "green",
  launching: "cyan",
  draining: "yellow",
  unhealthy: "red",
  retained: "red",
  terminating: "dim",
};
export const EC2_DOMAIN = /\.([\w-]+\.compute|ec2)\.internal$/;
const WORK: Record<string, string> = {
  terminate: "drain",
  pool: "drain for the warm pool",
  "root-volume": "drain for a new root volume",
  spot: "drain for a Spot interruption",
  discard: "termination",
  launch: "launch",
  "warm-up": "warm-up",
};

export const stateSpan = ({ state }: InstanceStatus): Span => styled(STYLES[state], state);

export function blockerText({ blocker, attended }: WaitStatus): string {
  if (attended === null) return "not known";
  if (attended) return blocker ?? "nothing yet";
  const sweep = "the next sweep, as no invocation is working on it";
  return blocker ? `${sweep}; before that: ${blocker}` : `${sweep}, or another party's hook`;
}

const byAndWhen = ({ by, at }: { by: string; at: string }, now: number): string =>
  `by ${by} at ${toTheSecond(at)}, ${formatDuration(now - Date.parse(at))} ago`;

function controlRow(control: ControlStatus, now: number): Span[] {
  const { kind, seconds } = control;
  const done = { extend: "extended", release: "released", replace: "replacement asked" }[kind] ?? kind;
  return [`${done}:`, `${seconds ? `${formatDuration(seconds * SECOND)} more, ` : ""}${byAndWhen(control, now)}`];
}

function waitRows(wait: WaitStatus, now: number): Span[][] {
  const { work, since, deadline } = wait;
  const rows = [
    [
      "under way:",
      `${WORK[work ?? ""] ?? work ?? "move into the warm pool"}, for ${formatDuration(now - Date.parse(since))}`,
    ],
    ["waits for:", styled("yellow", blockerText(wait))],
  ];
  if (!deadline) return rows;
  const left = Date.parse(deadline) - now;
  const when = left >= 0 ? `in ${formatDuration(left)}` : `${formatDuration(-left)} ago`;
  const kept = typeof wait.secondsLeft === "number" ? ` with ${formatDuration(wait.secondsLeft * SECOND)} left` : "";
  const still = wait.paused ? `stands still${kept}, but the hook ends by ` : "";
  return [...rows, ["deadline:", `${still}${toTheSecond(deadline)}, ${when}`]];
}

function detailLines({ instanceId, wait, note, release, controls = [] }: InstanceStatus, now: number): Line[] {
  const rows: Span[][] = [...(wait ? waitRows(wait, now) : []), ...(note ? [["note:", note]] : [])];
  rows.push(...controls.map((control) => controlRow(control, now)));
  if (release) rows.push(["to drain it again:", styled("cyan", release.drainAgain)]);
  if (release?.skipDrain) rows.push(["then, to give up its pods:", styled("cyan", release.skipDrain)]);
  if (release) rows.push(["or, to give them up at once:", styled("cyan", `node-drainer release ${instanceId}`)]);
  return indented(table(rows));
}

function instanceRow(instance: InstanceStatus, narrow: boolean): Span[] {
  const { instanceId, autoScalingState, ec2State, node, nodeState, cordoned, outdated, avoidedFor } = instance;
  const avoided = avoidedFor.filter((reason) => !(outdated && reason === "refresh"));
  const flags = [cordoned && "cordoned", outdated && "outdated", instance.protectedFromScaleIn && "protected"];
  const name = (narrow ? node?.replace(EC2_DOMAIN, "") : node) ?? "-";
  const summary = [nodeState ?? "?", ...flags, ...avoided].filter(Boolean).join(", ");
  return [instanceId, stateSpan(instance), autoScalingState, ec2State ?? "?", name, summary];
}

/** Node names lose their domain where the table would be too wide with it. */
function instanceTable(instances: readonly InstanceStatus[], width: number): Line[] {
  const titles = heading("INSTANCE", "STATE", "AUTO SCALING", "EC2", "NODE", "NODE STATE");
  const drawn = (narrow: boolean) => table([titles, ...instances.map((each) => instanceRow(each, narrow))]);
  const full = drawn(false);
  return indented(full).every((line) => line.map(textOf).join("").length <= width) ? full : drawn(true);
}

export function refreshText(refresh: RefreshStatus): string {
  const { status, active, percentComplete, statusReason, stoppedBecause, soakingUntil } = refresh;
  const progress = status === "Successful" || percentComplete === null ? "" : ` at ${percentComplete}%`;
  if (stoppedBecause) return `${status}${progress}, stopped because ${stoppedBecause}`;
  if (soakingUntil) return `${status}${progress}, soaking until about ${toTheSecond(soakingUntil)}`;
  const telling = statusReason && (active || status !== "Successful");
  return `${status}${progress}${telling ? `: ${statusReason}` : ""}`;
}

function groupLines(group: GroupStatus, now: number, width: number): Line[] {
  const { name, inService, desiredCapacity, refresh, suspendedProcesses, failingTemplate, instances } = group;
  const facts = policyRows(group.policy);
  if (group.paused) {
    const scope = group.paused.scope === "cluster" ? "with the whole cluster, " : "";
    facts.push(["paused:", styled("yellow", scope + byAndWhen(group.paused, now))]);
  }
  if (refresh) facts.push(["refresh:", styled(refresh.stoppedBecause ? "red" : undefined, refreshText(refresh))]);
  if (failingTemplate) facts.push(["launches:", styled("red", `those from ${failingTemplate} keep failing`)]);
  // A function of the first release gives neither.
  for (const { template, reason } of group.failedVersions ?? []) {
    if (group.templates.includes(template))
      facts.push(["version:", styled("red", `${template} failed a roll-out: ${reason}`)]);
  }
  if (suspendedProcesses.length > 0) facts.push(["suspended:", styled("yellow", suspendedProcesses.join(", "))]);
  const [head = [], ...rows] = instanceTable(instances, width);
  const listed = instances.flatMap((instance, index) => [rows[index] ?? [], ...detailLines(instance, now)]);
  return [
    [styled("bold", `Group ${name}`), `: ${inService} in service, ${desiredCapacity} desired`],
    ...indented([...table(facts), ...(listed.length > 0 ? [head, ...listed] : [])]),
  ];
}

export function statusLines({ cluster, at, groups, errors }: StatusAnswer, width = Number.POSITIVE_INFINITY): Line[] {
  const sections = groups.flatMap((group) => [[], ...groupLines(group, Date.parse(at), width)]).slice(1);
  const none: Line[] = [[`No group carries the tag of cluster ${cluster}. Run node-drainer check.`]];
  return [...(groups.length > 0 ? sections : none), ...gapLines(errors)];
}
