import type { AwsApi } from "../aws/api.ts";
import { InputError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Inspection } from "../inspect/inspection.ts";
import type { Access } from "../kubernetes/https-transport.ts";
import { isInService } from "../model/instance-state.ts";

/** `undefined` if EKS does not know the cluster, or does not tell. A tunnel changes the address, a proxy the CA too. */
async function eksVouches(aws: AwsApi, name: string, { server, ca }: Access): Promise<boolean | undefined> {
  const { cluster } = await aws("eks:DescribeCluster", { name }).catch(() => ({ cluster: undefined }));
  if (!cluster?.endpoint) return undefined;
  const itsCa = Buffer.from(cluster.certificateAuthority?.data ?? "", "base64").toString();
  return cluster.endpoint.toLowerCase() === server.toLowerCase() || itsCa.trim() === ca?.trim();
}

/**
 * Through another cluster's API server every instance would seem to have no node, and every plan would be clear.
 * A cluster that cannot be read proves nothing here: the answer then says so. Without AWS there is no answer at all.
 */
export async function assertSameCluster(
  { cloud, cluster, settings }: Inspection,
  aws: AwsApi,
  context: string,
  access: Access,
): Promise<void> {
  const { clusterName } = settings;
  const vouched = await eksVouches(aws, clusterName, access);
  if (vouched) return;
  const [groups, nodes] = await Promise.all([
    cloud.groups.ofCluster(clusterName),
    cluster.nodes.all().catch(() => undefined),
  ]);
  if (!nodes) return;
  const instances = groups.flatMap((group) => group.instances);
  const joined = new Set(nodes.map(({ instanceId }) => instanceId));
  if (instances.some(({ id }) => joined.has(id))) return;
  if (vouched === undefined && !instances.some(isInService)) return;
  throw new InputError(
    `kubeconfig context ${quote(context)} does not lead to cluster ${clusterName}: no node there is an instance of ` +
      "its groups. Choose another with --context, or ask the function with --function.",
  );
}
