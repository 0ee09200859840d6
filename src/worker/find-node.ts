import { unique } from "../base/collections.ts";
import type { ClusterReader } from "../model/cluster.ts";
import type { Machine } from "../model/machine.ts";
import { byInstance, isSilent, type NodeView } from "../model/node.ts";

/** Nodes cannot be selected by `providerID`, so the usual names are tried first. A name alone proves nothing. */
export async function nodeByUsualName(
  nodes: ClusterReader["nodes"],
  instanceId: string,
  machine?: Machine,
): Promise<NodeView | undefined> {
  const dnsName = machine?.privateDnsName;
  for (const name of unique([dnsName, instanceId, dnsName?.split(".")[0]])) {
    const node = name ? await nodes.named(name) : undefined;
    if (node?.instanceId === instanceId) return node;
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
