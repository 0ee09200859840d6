import type { Group } from "../aws/groups.ts";
import { iso } from "../base/clock.ts";
import type { NodeView } from "../kubernetes/nodes.ts";
import { editNode } from "../state/edit-node.ts";
import { cordonUnlessLeaving, marksOf } from "../state/marks.ts";
import { ourHooks } from "../worker/action.ts";
import type { Runtime } from "../worker/runtime.ts";

const RUNS_IN_POOL = "Warmed:Running";

/** A node that joined after its warm-up, or while we could not see it, would take pods that nothing drains. */
export async function cordonRunningPool(rt: Runtime, group: Group, nodes: Map<string, NodeView>): Promise<void> {
  for (const { id, state } of group.instances) {
    const node = nodes.get(id);
    if (state !== RUNS_IN_POOL || !node || node.cordoned || marksOf(node).leaving) continue;
    if ((await ourHooks(rt, group.name)).length === 0) return;
    const [member] = await rt.cloud.groups.members([id]);
    if (member?.state !== RUNS_IN_POOL) continue;
    const edit = cordonUnlessLeaving({ work: "warm-up", since: iso(rt.clock.now()) });
    await editNode(rt.cluster.nodes, node, edit);
    rt.log.info("Cordoned, as it runs in the warm pool", { instanceId: id, group: group.name, node: node.name });
  }
}
