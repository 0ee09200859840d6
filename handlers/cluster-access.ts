import type { Sdk } from "../src/aws/sdk.ts";
import { type Clock, MINUTE } from "../src/base/clock.ts";
import { Memo } from "../src/base/memo.ts";
import type { Settings } from "../src/config/settings.ts";
import type { Access } from "../src/kubernetes/https-transport.ts";
import { readKubeconfig } from "../src/kubernetes/kubeconfig.ts";

// A token is good for 15 minutes, but no longer than the credentials that signed it.
const TOKEN_REUSE_MS = 5 * MINUTE;

/** Where the cluster is and how to sign in: from the kubeconfig secret if there is one, else from EKS. */
export async function readClusterAccess(
  { api, clusterToken }: Pick<Sdk, "api" | "clusterToken">,
  { clusterName, kubeconfigSecret }: Pick<Settings, "clusterName" | "kubeconfigSecret">,
  clock: Clock,
): Promise<Access> {
  const tokens = new Memo<string>(clock, TOKEN_REUSE_MS);
  const signedFor = (clusterId: string) => () => tokens.get(clusterId, () => clusterToken(clusterId));

  if (kubeconfigSecret) {
    const secret = await api("secretsmanager:GetSecretValue", { SecretId: kubeconfigSecret });
    const { token, iamClusterId, ...target } = readKubeconfig(
      secret.SecretString ?? secret.SecretBinary ?? "",
      clusterName,
    );
    return { ...target, token: iamClusterId ? signedFor(iamClusterId) : async () => token };
  }

  const { cluster } = await api("eks:DescribeCluster", { name: clusterName });
  const ca = cluster?.certificateAuthority?.data;
  if (!cluster?.endpoint || !ca) throw new Error(`EKS cluster ${clusterName} has no endpoint yet (${cluster?.status})`);
  return { server: cluster.endpoint, ca: Buffer.from(ca, "base64").toString(), token: signedFor(clusterName) };
}
