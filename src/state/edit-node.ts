import type { Cluster } from "../model/cluster.ts";
import { type NodePatch, type NodeView, stillOf } from "../model/node.ts";
import { isRefusal } from "../model/refusal.ts";
import { lesserPatches } from "./lesser-patches.ts";
import type { Edit } from "./marks.ts";

const MAX_CONFLICTS = 8;

/** Hears what an edit had to do without, and why. */
export type OnRefusal = (leftOut: string, error: unknown) => void;

/**
 * Applies an edit to exactly this Node, reading it again after each conflict. What a policy forbids is left out.
 * Returns the Node as it is afterwards, or `undefined` if it has gone or another has taken its name.
 */
export async function editNode(
  nodes: Cluster["nodes"],
  seen: NodeView,
  edit: Edit,
  beforeWrite?: () => Promise<void>,
  onRefusal?: OnRefusal,
): Promise<NodeView | undefined> {
  const write = async (node: NodeView, patch: NodePatch): Promise<NodeView | undefined> => {
    await beforeWrite?.();
    return nodes.patch(node, patch);
  };
  const settleForLess = async (node: NodeView, wanted: NodePatch, refusal: unknown): Promise<NodeView | undefined> => {
    for (const { patch, leftOut } of isRefusal(refusal) ? lesserPatches(node, wanted) : []) {
      try {
        const patched = patch ? await write(node, patch) : node;
        if (patched) onRefusal?.(leftOut, refusal);
        return patched;
      } catch (error) {
        if (!isRefusal(error)) throw error;
      }
    }
    throw refusal;
  };

  let node: NodeView | undefined = seen;
  for (let conflicts = 0; node?.uid === seen.uid; conflicts++) {
    const current: NodeView = stillOf(seen.instanceId, node);
    const patch = edit(current);
    if (!patch) return current;
    if (conflicts === MAX_CONFLICTS) throw new Error(`Node ${seen.name} keeps changing under us`);
    const patched = await write(current, patch).catch((error: unknown) => settleForLess(current, patch, error));
    if (patched) return stillOf(seen.instanceId, patched);
    node = await nodes.named(seen.name);
  }
  return undefined;
}
