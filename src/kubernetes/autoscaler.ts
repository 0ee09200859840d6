import { AUTOSCALER_NAMES, type Autoscaler } from "../model/set-up.ts";
import { type Client, path } from "./client.ts";

const NAMESPACES = ["kube-system", "cluster-autoscaler"];

export async function findAutoscalers(client: Client): Promise<Autoscaler[]> {
  const read = async (namespace: string, name: string): Promise<Autoscaler[]> => {
    const at = path`/apis/apps/v1/namespaces/${namespace}/deployments/${name}/scale`;
    const scale = await client.object<{ spec?: { replicas?: number } }>({ method: "GET", path: at }, 404);
    // A Scale leaves out a count of zero.
    return scale ? [{ namespace, name, replicas: scale.spec?.replicas ?? 0 }] : [];
  };
  const reads = NAMESPACES.flatMap((namespace) => AUTOSCALER_NAMES.map((name) => read(namespace, name)));
  return (await Promise.all(reads)).flat();
}
