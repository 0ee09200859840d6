import { SECOND } from "../base/clock.ts";
import { unique } from "../base/collections.ts";
import type { ClusterReader } from "../model/cluster.ts";
import type { Machine } from "../model/machine.ts";
import { byInstance, isSilent, type NodeView, stillOf } from "../model/node.ts";

const usualNames = (instanceId: string, machine?: Machine): string[] =>
  unique([machine?.privateDnsName, instanceId, machine?.privateDnsName?.split(".")[0]]).flatMap((name) => name || []);

/**
 * The node, if it is this instance's. A name alone proves nothing. Without a `providerID` it counts where EC2 says
 * that the running machine holds that name, and a kubelet has spoken under it since that machine started.
 */
export function provenFor(instanceId: string, machine: Machine | undefined, node: NodeView): NodeView | undefined {
  if (node.instanceId === instanceId) return node;
  if (!node.anonymous || isSilent(node) || machine?.state !== "running") return undefined;
  const spoke = (node.ready?.heartbeatAt ?? 0) + SECOND > (machine.startedAt ?? Number.POSITIVE_INFINITY);
  return spoke && usualNames(instanceId, machine).includes(node.name) ? stillOf(instanceId, node) : undefined;
}

/** Nodes cannot be selected by `providerID`, so the usual names are tried first. */
export async function nodeByUsualName(
  nodes: ClusterReader["nodes"],
  instanceId: string,
  machine?: Machine,
): Promise<NodeView | undefined> {
  for (const name of usualNames(instanceId, machine)) {
    const named = await nodes.named(name);
    const node = named && provenFor(instanceId, machine, named);
    if (node) return node;
  }
  return undefined;
}

/** One look for an instance's node, whatever its name. */
export async function findNode(
  nodes: ClusterReader["nodes"],
  instanceId: string,
  machine?: Machine,
): Promise<NodeView | undefined> {
  const usual = await nodeByUsualName(nodes, instanceId, machine);
  return usual && !isSilent(usual) ? usual : byInstance(await nodes.all()).get(instanceId);
}
