import { type Group, isBastion, isControlPlane } from "../model/group.ts";
import { isAboutToLaunch, stateOf } from "../model/instance-state.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import type { Reader } from "../worker/runtime.ts";

/** Only pods that ask for it run on such a node. */
const RESERVED =
  /^(node-role\.kubernetes\.io\/(control-plane|master)|eks\.amazonaws\.com\/compute-type|ToBeDeletedByClusterAutoscaler)$/;

/** Whether the group has another instance for pods, or is about to. One whose machine has ended will be replaced. */
export const hasOthers = (group: Group, instanceId: string | undefined): boolean =>
  !isControlPlane(group) &&
  !isBastion(group) &&
  group.desiredCapacity > 0 &&
  (isAboutToLaunch(group) || group.instances.some((other) => other.id !== instanceId && stateOf(other).counts));

/** False only for a cluster that is scaling to zero: not knowing is not "none". */
export async function nodeStaysOrComes(
  { clock, cloud, cluster, settings }: Reader,
  instanceId: string | undefined,
  anyStays: (instanceIds: string[]) => Promise<boolean>,
): Promise<boolean> {
  const { nodes, more } = await cluster.peers.someSchedulableNodes();
  const open = nodes.filter(
    (node) =>
      node.instanceId !== instanceId &&
      !isKubeletDead(node, clock.now()) &&
      !node.taints.some(({ key }) => RESERVED.test(key)),
  );
  if (more || (await anyStays(open.map((node) => node.instanceId ?? "")))) return true;
  return cloud.groups.ofCluster(settings.clusterName).then(
    (groups) => groups.some((group) => hasOthers(group, instanceId)),
    () => true,
  );
}
