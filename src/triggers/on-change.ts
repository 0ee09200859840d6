import { markOutdated } from "../rollout/stop.ts";
import { marksOf } from "../state/marks.ts";
import { orFail, settleMarkedNodes } from "../upkeep/marked-nodes.ts";
import type { Answer, Runtime } from "../worker/runtime.ts";
import { readOurGroup } from "./on-hook.ts";

// These events only save the wait for the next sweep, which would do the same.

export async function onRefreshChange(rt: Runtime, name: string): Promise<Answer> {
  const group = await readOurGroup(rt, name);
  if (typeof group === "string") return { outcome: "ignored", reason: group, group: name };
  if (rt.settings.dryRun) return { outcome: "ignored", reason: "dry run: would mark the outdated nodes", group: name };
  await markOutdated(rt, group);
  return { outcome: "reconciled", reason: "the marks on the group's nodes match its instance refresh", group: name };
}

export async function onInstanceOff(rt: Runtime, instanceId: string): Promise<Answer> {
  const nodes = rt.settings.dryRun ? [] : await rt.cluster.nodes.marked(instanceId);
  if (nodes.length === 0)
    return { outcome: "ignored", reason: "no node that we drained belongs to this instance", instanceId };
  const lock = await rt.cluster.leases.named(instanceId);
  const drained = nodes.filter((node) => marksOf(node).leaving);
  await settleMarkedNodes(rt, { nodes: drained, leases: lock ? [lock] : [], groups: [] }, orFail);
  return {
    outcome: "reconciled",
    reason: "its Node is removed if EC2 says that the machine is gone",
    instanceId,
    node: nodes[0]?.name,
  };
}
