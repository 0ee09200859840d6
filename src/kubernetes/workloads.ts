import type { V1Deployment, V1ReplicaSet } from "@kubernetes/client-node";
import { type Clock, MINUTE } from "../base/clock.ts";
import { hasStatus } from "../base/errors.ts";
import { Memo } from "../base/memo.ts";
import type { Cluster } from "../model/cluster.ts";
import { ANNOTATIONS, isTrue, typed } from "../model/pod.ts";
import type { DeploymentView } from "../model/workload.ts";
import { type Client, fieldValue, path, type Wire } from "./client.ts";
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

function toDeployment(raw: Wire<V1Deployment>): DeploymentView {
  const { metadata = {}, spec } = raw;
  const template = spec?.template?.metadata?.annotations;
  const wishes = [metadata.annotations, template].flatMap((each) => each?.[ANNOTATIONS.replaceFirst] ?? []);
  const owner = metadata.ownerReferences?.[0];
  return {
    namespace: metadata.namespace ?? "",
    name: metadata.name ?? "",
    uid: metadata.uid ?? "",
    replicas: spec?.replicas ?? 1,
    wishes,
    optedIn: wishes.some(isTrue) || (wishes.some((wish) => typed(wish) === "false") ? false : undefined),
    owner: owner && `${owner.kind} ${owner.name}`,
    replacesPod: template?.[REPLACES_ANNOTATION],
    cannotSurge: whyNoSurge(raw),
  };
}

const deploymentsIn = (namespace: string) => ({
  path: path`/apis/apps/v1/namespaces/${namespace}/deployments`,
  view: toDeployment,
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
        client.list(deploymentsIn(namespace)).catch((error: unknown) => {
          if (hasStatus(error, 403)) return "forbidden" as const;
          throw error;
        }),
      ),
    // The optional manifest allows a list, and no get.
    deployment: async ({ namespace, name }) =>
      (
        await client.list({
          ...deploymentsIn(namespace),
          query: { fieldSelector: `metadata.name=${fieldValue(name)}` },
        })
      )[0],
    async deploymentTemplate(replicaSet) {
      const raw = await client.object<Wire<V1ReplicaSet>>({ method: "GET", path: workloadPath(replicaSet) }, 404);
      const ofDeployment = raw?.metadata?.ownerReferences?.some(({ kind }) => kind === "Deployment");
      return (ofDeployment && raw?.spec?.template?.metadata?.annotations) || {};
    },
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
