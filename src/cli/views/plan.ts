import { SECOND } from "../../base/clock.ts";
import { formatDuration } from "../../config/duration.ts";
import type { NodePlan, PlanAnswer, PlanVerdict } from "../../inspect/answers.ts";
import type { PodPlan } from "../../model/plan.ts";
import { nameOf } from "../../model/pod.ts";
import { heading, indented, type Line, type Span, type Style, styled, table } from "../text.ts";
import { gapLines } from "./gaps.ts";

const VERDICTS: Record<PlanVerdict, [Style, string]> = {
  clear: ["green", "Nothing blocks a drain."],
  blocked: ["yellow", "A drain would have to wait for a budget."],
  never: ["red", "A drain could never finish."],
  unknown: ["red", "What a drain would do is not known."],
};

function podRows(pod: PodPlan): Span[][] {
  const { step, action, reason, blocker, losses } = pod;
  const more = (style: Style, text: string): Span[] => ["", "", "", styled(style, text)];
  const never = blocker?.kind === "never";
  return [
    [String(step ?? "-"), nameOf(pod), action, reason].map((text) => styled(step ? undefined : "dim", text)),
    ...(blocker ? [more(never ? "red" : "yellow", `${never ? "never" : "blocked"}: ${blocker.reason}`)] : []),
    ...losses.map((loss) => more("yellow", `loss: ${loss.reason}`)),
  ];
}

function nodeLines({ node, instanceId, group, verdict, pods, waits, notes }: NodePlan): Line[] {
  const where = [node && instanceId, group && `group ${group}`].filter(Boolean).join(", ");
  const title = node ? `Node ${node}` : instanceId ? `Instance ${instanceId}` : "Node";
  const listed = pods.length > 0 ? table([heading("STEP", "POD", "ACTION", "WHY"), ...pods.flatMap(podRows)]) : [];
  const remarks = [...waits.map(({ reason }) => ["waits for:", reason]), ...notes.map((note) => ["note:", note])];
  const empty = node && verdict === "clear" && pods.length === 0 && notes.length === 0 ? [["no pods"]] : [];
  return [
    [styled("bold", title), where && ` (${where})`, ": ", styled(VERDICTS[verdict][0], verdict)],
    ...indented([...listed, ...empty, ...table(remarks)]),
    [],
  ];
}

export function deadlineText({ drainTimeoutSeconds, onDrainTimeout }: PlanAnswer): string {
  const timeout = formatDuration(drainTimeoutSeconds * SECOND);
  return onDrainTimeout === "force"
    ? `Pods that are left at the deadline of ${timeout} are deleted.`
    : `It is abandoned after ${timeout}.`;
}

export function planLines(answer: PlanAnswer): Line[] {
  const { nodes, verdict, errors } = answer;
  if (nodes.length === 0) return [["The group has no instances."], ...gapLines(errors)];
  const [style, text] = VERDICTS[verdict];
  const held = verdict === "never" || verdict === "blocked";
  return [
    ...nodes.flatMap(nodeLines),
    ...gapLines(errors),
    [styled(style, held ? `${text} ${deadlineText(answer)}` : text)],
  ];
}
