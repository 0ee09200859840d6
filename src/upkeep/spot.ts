import { iso, SECOND, sleep, within } from "../base/clock.ts";
import type { Group } from "../model/group.ts";
import type { Machine } from "../model/machine.ts";
import type { NodeView } from "../model/node.ts";
import { SPOT_WARNING_MS } from "../model/work.ts";
import { editNode } from "../state/edit-node.ts";
import { interrupt, marksOf, setAvoid } from "../state/marks.ts";
import { findNode } from "../worker/find-node.ts";
import { NodeTracker } from "../worker/node-tracker.ts";
import type { Runtime } from "../worker/runtime.ts";

const WRITE_MS = 2 * SECOND;

export type Noted = "noted" | "not written" | "no node";

/** A machine that is still starting may yet join, and take pods down with it. */
async function nodeThatJoins(rt: Runtime, machine: Machine, deadline: number): Promise<NodeView | undefined> {
  const { clock, settings } = rt;
  const until = Math.min(deadline, rt.endsAt, (machine.startedAt ?? clock.now()) + settings.readyTimeout);
  const watching = rt.scope.child();
  const tracker = new NodeTracker(rt, machine.id, watching);
  try {
    for (; clock.now() < until && !watching.closed; await watching.waitUntil(until)) {
      const node = await tracker.find(true);
      if (node) return node;
    }
    return undefined;
  } finally {
    watching.close();
  }
}

/** The deadline goes on the node, where a drain that is under way, or any that follows, finds it. */
export async function noteInterruption(rt: Runtime, machine: Machine, group: Group, since: number): Promise<Noted> {
  const deadline = since + SPOT_WARNING_MS;
  for (;;) {
    try {
      const node =
        (await findNode(rt.cluster.nodes, machine.id, machine)) ?? (await nodeThatJoins(rt, machine, deadline));
      if (!node) return "no node";
      // Should this fail or be slow, the drain writes the same, and says so if it cannot.
      const written = await within(
        rt.clock,
        WRITE_MS,
        editNode(rt.cluster.nodes, node, interrupt(since, deadline)),
      ).catch(() => undefined);
      const note = `${machine.spot ? "Spot" : "Capacity Reservation"} interruption: the machine goes at ${iso(deadline)}`;
      rt.log.warn(note, { instanceId: machine.id, group: group.name, node: node.name });
      rt.postEvent(node, { type: "Warning", reason: "SpotInterruption", note });
      return written && marksOf(written).leaving?.interruptAt ? "noted" : "not written";
    } catch (error) {
      // No sweep could know of the warning, so this invocation must keep trying.
      if (rt.clock.now() >= Math.min(deadline, rt.endsAt)) throw error;
      await sleep(rt.clock, SECOND);
    }
  }
}

export async function noteRebalance(rt: Runtime, node: NodeView, who: object, time: number): Promise<string> {
  const note = "EC2 recommends a rebalance, so new pods will prefer other nodes";
  if (!marksOf(node).avoid?.rebalance) {
    await editNode(rt.cluster.nodes, node, setAvoid({ rebalance: iso(time) }));
    rt.log.info(note, { ...who, node: node.name });
    rt.postEvent(node, { type: "Normal", reason: "RebalanceRecommended", note });
  }
  return note;
}
