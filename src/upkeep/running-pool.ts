import { iso } from "../base/clock.ts";
import type { Group, Instance } from "../model/group.ts";
import { stateOf } from "../model/instance-state.ts";
import type { NodeView } from "../model/node.ts";
import { editNode } from "../state/edit-node.ts";
import { cordonUnlessLeaving, marksOf } from "../state/marks.ts";
import { ourHooks } from "../worker/action.ts";
import type { Runtime } from "../worker/runtime.ts";

const runsInPool = (instance: Instance | undefined): boolean => !!instance && stateOf(instance).pooled === "running";

/** A node that joined after its warm-up, or while we could not see it, would take pods that nothing drains. */
export async function cordonRunningPool(rt: Runtime, group: Group, nodes: Map<string, NodeView>): Promise<void> {
  for (const { id } of group.instances.filter(runsInPool)) {
    const node = nodes.get(id);
    if (!node || node.cordoned || marksOf(node).leaving) continue;
    if ((await ourHooks(rt, group.name)).length === 0) return;
    const [member] = await rt.cloud.groups.members([id]);
    if (!runsInPool(member)) continue;
    const edit = cordonUnlessLeaving({ work: "warm-up", since: iso(rt.clock.now()) });
    await editNode(rt.cluster.nodes, node, edit);
    rt.log.info("Cordoned, as it runs in the warm pool", { instanceId: id, group: group.name, node: node.name });
  }
}
