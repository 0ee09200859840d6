import { MINUTE, SECOND } from "../base/clock.ts";
import { mapLimited } from "../base/collections.ts";
import type { Group, Instance } from "../model/group.ts";
import { stateOf } from "../model/instance-state.ts";
import { isReady, isSilent, type NodeView } from "../model/node.ts";
import { marksOf, restore } from "../state/marks.ts";
import { ourHooks } from "../worker/action.ts";
import type { Runtime } from "../worker/runtime.ts";
import type { Attempt } from "./marked-nodes.ts";

/** Far less than any machine takes from `stopped` to a running kubelet. */
const PROOF_LASTS_MS = 3 * SECOND;
/** By then Kubernetes detaches a silent node's volumes by force. */
const VOLUME_RELEASE_MS = 6 * MINUTE;

const isStopped = (instance: Instance): boolean => stateOf(instance).pooled === "stopped";
const isServed = async (rt: Runtime, group: string): Promise<boolean> => (await ourHooks(rt, group)).length > 0;

/** Whether the Node itself shows that no kubelet has spoken for it since its machine stopped. */
function isAsleep(node: NodeView): boolean {
  const drainedBoot = marksOf(node).leaving?.bootId;
  return isSilent(node) || (drainedBoot !== undefined && drainedBoot === node.bootId);
}

/** A new Node would come without it. */
const hasForeignCordon = (node: NodeView): boolean =>
  node.cordoned && restore(Number.POSITIVE_INFINITY)(node)?.cordoned !== false;

const isReleasingVolumes = (node: NodeView, now: number): boolean =>
  node.attachedVolumes > 0 && (!isSilent(node) || now < (node.ready?.changedAt ?? 0) + VOLUME_RELEASE_MS);

/**
 * The Node of a machine that is stopped in the pool stalls DaemonSet updates, and cluster-autoscaler counts it as broken.
 * A kubelet registers only when it starts, so the Node goes only as it was seen, and only on a fresh word from both
 * Auto Scaling and EC2. Whatever is passed over, the next sweep looks at again.
 */
async function removeStoppedNodes(rt: Runtime, group: Group, nodes: readonly NodeView[]): Promise<void> {
  const { cloud, cluster, clock } = rt;
  const pooled = new Set(group.instances.filter(isStopped).map(({ id }) => id));
  if (pooled.size === 0) return;
  const due = nodes.filter(
    (node) =>
      pooled.has(node.instanceId ?? "") &&
      isAsleep(node) &&
      !hasForeignCordon(node) &&
      !isReleasingVolumes(node, clock.now()),
  );
  if (due.length === 0 || !(await isServed(rt, group.name))) return;

  const ids = due.flatMap(({ instanceId }) => instanceId ?? []);
  const askedAt = clock.now();
  const [members, machines] = await Promise.all([cloud.groups.members(ids), cloud.machines.many(ids)]);
  const proven = new Set(members.filter(isStopped).map(({ id }) => id));
  await mapLimited(due, 25, async (node) => {
    const { instanceId = "" } = node;
    if (!proven.has(instanceId) || machines.get(instanceId)?.state !== "stopped") return;
    if (clock.now() > askedAt + PROOF_LASTS_MS || !(await cluster.nodes.remove(node))) return;
    const who = { instanceId, group: group.name, node: node.name };
    rt.log.info("Removed the Node: its machine is stopped in the warm pool", who);
  });
}

/** A machine of these groups can end with no drain: after a failed launch, through EC2, or asleep in the pool. */
async function removeUndrainedNodes(rt: Runtime, groups: Group[], nodes: readonly NodeView[]): Promise<void> {
  const members = new Set(groups.flatMap(({ instances }) => instances.map(({ id }) => id)));
  // A Ready one may have been adopted by the next machine at its address.
  const suspects = nodes.filter(
    (node) => node.instanceId && !members.has(node.instanceId) && !isReady(node) && !marksOf(node).leaving,
  );
  const machines = await rt.cloud.machines.many(suspects.flatMap(({ instanceId }) => instanceId ?? []));
  await mapLimited(suspects, 25, async (node) => {
    const { id: instanceId, state, group } = machines.get(node.instanceId ?? "") ?? {};
    if (state !== "terminated" || !group || !groups.some(({ name }) => name === group)) return;
    if ((await isServed(rt, group)) && (await rt.cluster.nodes.remove(node)))
      rt.log.info("Removed the Node: its machine is gone", { instanceId, group, node: node.name });
  });
}

/** `nodes` are all the cluster's. */
export async function removeDeadNodes(
  rt: Runtime,
  groups: Group[],
  nodes: NodeView[],
  attempt: Attempt,
): Promise<void> {
  await attempt("the Nodes of terminated machines", () => removeUndrainedNodes(rt, groups, nodes));
  await mapLimited(groups, 5, (group) =>
    attempt(`the warm pool of ${group.name}`, () => removeStoppedNodes(rt, group, nodes)),
  );
}
