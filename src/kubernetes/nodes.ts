import type { V1Node } from "@kubernetes/client-node";
import type { Scope } from "../base/scope.ts";
import { type Client, type Collection, fieldValue, path, timeOf, type Wire } from "./client.ts";
import type { Follower, Live } from "./live.ts";

export const INSTANCE_LABEL = "node-drainer/instance";
export const MARKS_ANNOTATION = "node-drainer/marks";
export const EXCLUDE_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

export interface Taint {
  key: string;
  value?: string;
  effect: string;
  timeAdded?: string;
}

export interface NodeView {
  name: string;
  uid: string;
  version: string;
  createdAt: number;
  /** From `providerID`; missing for a node that is no EC2 instance, or until the cloud controller fills it in. */
  instanceId?: string;
  /** Missing until the kubelet has reported. */
  ready?: { status: string; message: string; heartbeatAt: number; changedAt: number };
  bootId?: string;
  cordoned: boolean;
  /** The program that set the cordon, where the API server has recorded it. */
  cordonedWith?: string;
  taints: Taint[];
  /** The value of the label that keeps the node out of load balancers. */
  excludeLabel?: string;
  attachedVolumes: number;
  /** Our annotation, unparsed. */
  marks?: string;
}

/** What is left out stays as it is; `null` removes. */
export interface NodePatch {
  marks: string | null;
  cordoned?: boolean;
  excludeLabel?: string | null;
  taints?: Taint[];
}

export const isReady = (node: NodeView | undefined): boolean => node?.ready?.status === "True";

/** The kubelet has stopped reporting, as opposed to reporting a problem. */
export const isSilent = (node: NodeView): boolean => node.ready?.status === "Unknown";

/** Of two Nodes with one `providerID`, the one that a kubelet still speaks for. */
export function livelier(one: NodeView | undefined, other: NodeView): NodeView {
  if (!one) return other;
  if (isSilent(one) !== isSilent(other)) return isSilent(one) ? other : one;
  return other.createdAt > one.createdAt ? other : one;
}

export function byInstance(nodes: readonly NodeView[]): Map<string, NodeView> {
  const found = new Map<string, NodeView>();
  for (const node of nodes) if (node.instanceId) found.set(node.instanceId, livelier(found.get(node.instanceId), node));
  return found;
}

const instanceIdOf = (providerId = ""): string | undefined =>
  /^(?:aws:\/\/(?:.*\/)?)?(i-(?:[\da-f]{8}|[\da-f]{17}))$/.exec(providerId)?.[1];

function toNode({ metadata = {}, spec = {}, status = {} }: Wire<V1Node>): NodeView {
  const ready = status.conditions?.find(({ type }) => type === "Ready");
  const setsCordon = (fields?: object): boolean =>
    (fields as { "f:spec"?: { "f:unschedulable"?: object } } | undefined)?.["f:spec"]?.["f:unschedulable"] !==
    undefined;
  return {
    name: metadata.name ?? "",
    uid: metadata.uid ?? "",
    version: metadata.resourceVersion ?? "",
    createdAt: timeOf(metadata.creationTimestamp) ?? 0,
    instanceId: instanceIdOf(spec.providerID),
    ready: ready && {
      status: ready.status,
      message: ready.message || ready.reason || "",
      heartbeatAt: timeOf(ready.lastHeartbeatTime) ?? 0,
      changedAt: timeOf(ready.lastTransitionTime) ?? 0,
    },
    bootId: status.nodeInfo?.bootID || undefined,
    cordoned: spec.unschedulable ?? false,
    cordonedWith: metadata.managedFields?.find(({ fieldsV1 }) => setsCordon(fieldsV1))?.manager,
    taints: spec.taints ?? [],
    excludeLabel: metadata.labels?.[EXCLUDE_LABEL],
    attachedVolumes: status.volumesAttached?.length ?? 0,
    marks: metadata.annotations?.[MARKS_ANNOTATION],
  };
}

const nodes = (query?: Record<string, string>): Collection<Wire<V1Node>, NodeView> => ({
  path: "/api/v1/nodes",
  query,
  view: toNode,
  // A Node lists its images, so a larger page costs tens of megabytes.
  pageSize: 100,
});

export class Nodes {
  private readonly client: Client;
  private readonly follower: Follower;
  private listing: Promise<NodeView[]> | undefined;

  constructor(client: Client, follower: Follower) {
    this.client = client;
    this.follower = follower;
  }

  async named(name: string): Promise<NodeView | undefined> {
    const raw = await this.client.object<Wire<V1Node>>({ method: "GET", path: path`/api/v1/nodes/${name}` }, 404);
    return raw && toNode(raw);
  }

  /** Callers that overlap share one list. */
  all(): Promise<NodeView[]> {
    this.listing ??= this.client.list(nodes()).finally(() => {
      this.listing = undefined;
    });
    return this.listing;
  }

  /** Those that carry our marks, for any instance or for one. */
  marked(instanceId?: string): Promise<NodeView[]> {
    return this.client.list(nodes({ labelSelector: instanceId ? `${INSTANCE_LABEL}=${instanceId}` : INSTANCE_LABEL }));
  }

  /** Our annotation on each node that has one, without the bulk of the nodes. */
  allMarks(): Promise<Array<string | undefined>> {
    const view = ({ metadata }: Wire<V1Node>) => metadata?.annotations?.[MARKS_ANNOTATION];
    return this.client.list({ ...nodes({ labelSelector: INSTANCE_LABEL }), view, metadataOnly: true, pageSize: 500 });
  }

  followNamed(name: string, scope: Scope): Live<NodeView> {
    return this.follower.follow(nodes({ fieldSelector: `metadata.name=${fieldValue(name)}` }), scope);
  }

  /** With `firstPageOnly`, a large cluster's nodes show up only as they are added or changed. */
  followAll(scope: Scope, firstPageOnly: boolean): Live<NodeView> {
    return this.follower.follow({ ...nodes(), firstPageOnly }, scope);
  }

  /** `undefined` if the node is no longer exactly as it was seen. */
  async patch(node: NodeView, { marks, cordoned, excludeLabel, taints }: NodePatch): Promise<NodeView | undefined> {
    const body = {
      metadata: {
        resourceVersion: node.version,
        labels: {
          [INSTANCE_LABEL]: marks && node.instanceId,
          ...(excludeLabel !== undefined && { [EXCLUDE_LABEL]: excludeLabel }),
        },
        annotations: { [MARKS_ANNOTATION]: marks },
      },
      spec: { ...(cordoned !== undefined && { unschedulable: cordoned || null }), ...(taints && { taints }) },
    };
    const raw = await this.client.object<Wire<V1Node>>(
      { method: "PATCH", path: path`/api/v1/nodes/${node.name}`, body },
      404,
      409,
    );
    return raw && toNode(raw);
  }

  /** False if it is gone already, or another Node has taken its name. */
  async remove({ name, uid }: NodeView): Promise<boolean> {
    const body = { preconditions: { uid } };
    return !!(await this.client.object({ method: "DELETE", path: path`/api/v1/nodes/${name}`, body }, 404, 409));
  }

  /** When the node's kubelet last showed life. */
  async kubeletRenewedAt({ name }: NodeView): Promise<number | undefined> {
    const at = path`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`;
    const lease = await this.client.object<{ spec?: { renewTime?: string } }>({ method: "GET", path: at }, 404);
    return timeOf(lease?.spec?.renewTime);
  }
}
