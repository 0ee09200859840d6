import type { NodePatch, NodeView } from "../model/node.ts";
import { marksOf, parseMarks } from "./marks.ts";

export interface LesserPatch {
  leftOut: string;
  /** Missing where the node has all the rest already. */
  patch?: NodePatch;
}

/** What a drain can do without, the least first. */
function extrasOf(node: NodeView, wanted: NodePatch): [string, Partial<NodePatch>][] {
  const marks = parseMarks(wanted.marks ?? undefined);
  const extras: [string, Partial<NodePatch>][] = [];
  if (!marks?.leaving) return extras;
  if (wanted.taints && !marks.outOfService) extras.push(["our taint", { taints: undefined }]);
  if (wanted.labelled) extras.push(["our label", { labelled: undefined }]);
  if (wanted.excludeLabel === "true") {
    const included = JSON.stringify({ ...marks, exclusion: marksOf(node).exclusion });
    extras.push(["the label that takes it out of load balancers", { marks: included, excludeLabel: undefined }]);
  }
  return extras;
}

/**
 * What to try, best first, when the cluster refuses a patch. The marks never claim a change that was left out, and
 * never forget one that is still to be undone.
 */
export function lesserPatches(node: NodeView, wanted: NodePatch): LesserPatch[] {
  const stored = node.marks ?? null;
  let choices: { without: string[]; patch: NodePatch }[] = [{ without: [], patch: wanted }];
  for (const [name, change] of extrasOf(node, wanted)) {
    const more = choices.map(({ without, patch }) => ({ without: [...without, name], patch: { ...patch, ...change } }));
    choices = [...choices, ...more];
  }
  // The API server records who has cordoned a node.
  const { cordoned } = wanted;
  if (cordoned !== undefined)
    choices.push({ without: ["any mark but the cordon"], patch: { marks: stored, cordoned } });

  return choices.slice(1).map(({ without, patch }) => {
    const { marks, labelled: _, ...changes } = patch;
    const changed = marks !== stored || Object.values(changes).some((value) => value !== undefined);
    return { leftOut: without.join(" and "), patch: changed ? patch : undefined };
  });
}
