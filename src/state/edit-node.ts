import type { Cluster } from "../model/cluster.ts";
import type { NodeView } from "../model/node.ts";
import type { Edit } from "./marks.ts";

const MAX_CONFLICTS = 8;

/**
 * Applies an edit to exactly this Node, reading it again after each conflict.
 * Returns the Node as it is afterwards, or `undefined` if it has gone or another has taken its name.
 */
export async function editNode(
  nodes: Cluster["nodes"],
  seen: NodeView,
  edit: Edit,
  beforeWrite?: () => Promise<void>,
): Promise<NodeView | undefined> {
  let node: NodeView | undefined = seen;
  for (let conflicts = 0; node?.uid === seen.uid; conflicts++) {
    const patch = edit(node);
    if (!patch) return node;
    if (conflicts === MAX_CONFLICTS) throw new Error(`Node ${seen.name} keeps changing under us`);
    await beforeWrite?.();
    const patched: NodeView | undefined = await nodes.patch(node, patch);
    if (patched) return patched;
    node = await nodes.named(seen.name);
  }
  return undefined;
}
