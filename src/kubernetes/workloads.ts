import type { V1Deployment } from "@kubernetes/client-node";
import type { Clock } from "../base/clock.ts";
import { MINUTE } from "../base/clock.ts";
import { Memo } from "../base/memo.ts";
import type { PodView } from "../model/pod.ts";
import { ANNOTATIONS, isTrue } from "../policy/rules.ts";
import { type Client, hasStatus, path, type Wire } from "./client.ts";

export interface Workload {
  kind: "ReplicaSet" | "StatefulSet";
  namespace: string;
  name: string;
}

export interface DeploymentView {
  namespace: string;
  name: string;
  uid: string;
  replicas: number;
  optedIn: boolean;
  /** Why a restart would not bring the new pod up before the old one goes, if it would not. */
  cannotSurge?: string;
}

const REPLACES_ANNOTATION = "node-drainer/replaces-pod";

export function workloadOf({ owner, namespace }: PodView): Workload | undefined {
  if (owner?.apiVersion !== "apps/v1" || (owner.kind !== "ReplicaSet" && owner.kind !== "StatefulSet"))
    return undefined;
  return { kind: owner.kind, namespace, name: owner.name };
}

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
export class Workloads {
  private readonly client: Client;
  private readonly deployments: Memo<DeploymentView[] | "forbidden">;

  constructor(client: Client, clock: Clock) {
    this.client = client;
    this.deployments = new Memo(clock, MINUTE);
  }

  async replicas({ kind, namespace, name }: Workload): Promise<{ wanted: number; ready: number } | undefined> {
    const at = path`/apis/apps/v1/namespaces/${namespace}/${`${kind.toLowerCase()}s`}/${name}`;
    type Raw = { spec?: { replicas?: number }; status?: { readyReplicas?: number } };
    const raw = await this.client.object<Raw>({ method: "GET", path: at }, 404);
    return raw && { wanted: raw.spec?.replicas ?? 1, ready: raw.status?.readyReplicas ?? 0 };
  }

  /** `forbidden` where the optional manifest is not applied. */
  deploymentsIn(namespace: string): Promise<DeploymentView[] | "forbidden"> {
    return this.deployments.get(namespace, () =>
      this.client
        .list({ path: path`/apis/apps/v1/namespaces/${namespace}/deployments`, view: toDeployment })
        .catch((error: unknown) => {
          if (hasStatus(error, 403)) return "forbidden" as const;
          throw error;
        }),
    );
  }

  /** A rolling restart. It changes no replica count, and a repeat for the same pod changes nothing. */
  async restart({ namespace, name, uid }: DeploymentView, pod: PodView): Promise<void> {
    const body = {
      metadata: { uid },
      spec: { template: { metadata: { annotations: { [REPLACES_ANNOTATION]: pod.uid } } } },
    };
    await this.client.object({
      method: "PATCH",
      path: path`/apis/apps/v1/namespaces/${namespace}/deployments/${name}`,
      body,
    });
  }
}
