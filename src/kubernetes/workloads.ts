import type { V1Deployment } from "@kubernetes/client-node";
import { type Clock, MINUTE } from "../base/clock.ts";
import { hasStatus } from "../base/errors.ts";
import { Memo } from "../base/memo.ts";
import type { Cluster } from "../model/cluster.ts";
import { ANNOTATIONS, isTrue } from "../model/pod.ts";
import type { DeploymentView } from "../model/workload.ts";
import { type Client, path, type Wire } from "./client.ts";
import { replicasOf, replicasOn, workloadPath } from "./replicas.ts";

const REPLACES_ANNOTATION = "node-drainer/replaces-pod";

function whyNoSurge({ spec }: Wire<V1Deployment>): string | undefined {
  if (spec?.paused) return "it is paused";
  if (spec?.strategy?.type === "Recreate") return "its strategy is Recreate";
  const { maxUnavailable = "25%" } = spec?.strategy?.rollingUpdate ?? {};
  const { maxSurge = "25%" } = spec?.strategy?.rollingUpdate ?? {};
  // For one replica a percentage rounds down to 0 unless it is 100%.
  const dropsFirst =
    typeof maxUnavailable === "number" ? maxUnavailable > 0 : Number.parseInt(maxUnavailable, 10) >= 100;
  return dropsFirst || Number.parseInt(String(maxSurge), 10) === 0 ? "its strategy stops the old pod first" : undefined;
}

const toDeployment = (raw: Wire<V1Deployment>): DeploymentView => ({
  namespace: raw.metadata?.namespace ?? "",
  name: raw.metadata?.name ?? "",
  uid: raw.metadata?.uid ?? "",
  replicas: raw.spec?.replicas ?? 1,
  optedIn: [raw.metadata, raw.spec?.template?.metadata].some((meta) =>
    isTrue(meta?.annotations?.[ANNOTATIONS.replaceFirst]),
  ),
  cannotSurge: whyNoSurge(raw),
});

/** The controllers behind pods. */
export function createWorkloads(client: Client, clock: Clock): Cluster["workloads"] {
  const deployments = new Memo<DeploymentView[] | "forbidden">(clock, MINUTE);
  return {
    async replicas(workload) {
      type Raw = { spec?: { replicas?: number }; status?: { readyReplicas?: number } };
      const raw = await client.object<Raw>({ method: "GET", path: workloadPath(workload) }, 404);
      return raw && { wanted: raw.spec?.replicas ?? 1, ready: raw.status?.readyReplicas ?? 0 };
    },
    podsOf: (workload) => replicasOf(client, workload),
    podsOn: (node) => replicasOn(client, node),
    deploymentsIn: (namespace) =>
      deployments.get(namespace, () =>
        client
          .list({ path: path`/apis/apps/v1/namespaces/${namespace}/deployments`, view: toDeployment })
          .catch((error: unknown) => {
            if (hasStatus(error, 403)) return "forbidden" as const;
            throw error;
          }),
      ),
    async restart({ namespace, name, uid }, pod) {
      const body = {
        metadata: { uid },
        spec: { template: { metadata: { annotations: { [REPLACES_ANNOTATION]: pod.uid } } } },
      };
      await client.object({
        method: "PATCH",
        path: path`/apis/apps/v1/namespaces/${namespace}/deployments/${name}`,
        body,
      });
    },
  };
}
