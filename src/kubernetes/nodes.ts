import type { V1Node, V1NodeCondition } from "@kubernetes/client-node";
import { type Clock, SECOND } from "../base/clock.ts";
import { Memo } from "../base/memo.ts";
import type { Cluster } from "../model/cluster.ts";
import { minorOf, type NodeView, stepOf } from "../model/node.ts";
import { type Client, type Collection, fieldValue, path, timeOf, type Wire } from "./client.ts";
import type { Follower } from "./live.ts";
import { type KnownNodes, surveyNodes } from "./node-survey.ts";

export const INSTANCE_LABEL = "node-drainer/instance";
export const MARKS_ANNOTATION = "node-drainer/marks";
export const EXCLUDE_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";
const STEP_ANNOTATION = "node-drainer/step";
const SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

export const instanceIdOf = (providerId = ""): string | undefined =>
  /^(?:aws:\/\/(?:.*\/)?)?(i-(?:[\da-f]{8}|[\da-f]{17}))$/.exec(providerId)?.[1];

/** Those of the EKS node monitoring agent and of node-problem-detector. Pressure is no fault of the machine's. */
const BROKEN = new Set([
  "AcceleratedHardwareReady=False",
  "ContainerRuntimeReady=False",
  "KernelReady=False",
  "NetworkingReady=False",
  "StorageReady=False",
  "ContainerRuntimeUnhealthy=True",
  "CperHardwareErrorFatal=True",
  "FrequentContainerdRestart=True",
  "FrequentKubeletRestart=True",
  "KernelDeadlock=True",
  "KubeletUnhealthy=True",
  "ReadonlyFilesystem=True",
  "XfsShutdown=True",
]);

const brokenBy = (conditions: Array<Wire<V1NodeCondition>> = []): NodeView["broken"] =>
  conditions
    .filter(({ type, status }) => BROKEN.has(`${type}=${status}`))
    .map(({ type, status, lastTransitionTime }) => ({
      condition: `${type}=${status}`,
      since: timeOf(lastTransitionTime) ?? 0,
    }))
    .sort((one, other) => one.since - other.since)[0];

export function toNode({ metadata = {}, spec = {}, status = {} }: Wire<V1Node>): NodeView {
  const ready = status.conditions?.find(({ type }) => type === "Ready");
  const setsCordon = (fields?: object): boolean =>
    (fields as { "f:spec"?: { "f:unschedulable"?: object } } | undefined)?.["f:spec"]?.["f:unschedulable"] !==
    undefined;
  const cordoner = metadata.managedFields?.find(({ fieldsV1 }) => setsCordon(fieldsV1));
  return {
    name: metadata.name ?? "",
    uid: metadata.uid ?? "",
    version: metadata.resourceVersion ?? "",
    createdAt: timeOf(metadata.creationTimestamp) ?? 0,
    instanceId: instanceIdOf(spec.providerID || metadata.labels?.[INSTANCE_LABEL]),
    anonymous: !spec.providerID || undefined,
    ready: ready && {
      status: ready.status,
      message: ready.message || ready.reason || "",
      heartbeatAt: timeOf(ready.lastHeartbeatTime) ?? 0,
      changedAt: timeOf(ready.lastTransitionTime) ?? 0,
    },
    broken: brokenBy(status.conditions),
    bootId: status.nodeInfo?.bootID || undefined,
    kubeletMinor: minorOf(status.nodeInfo?.kubeletVersion),
    cordoned: spec.unschedulable ?? false,
    cordonedWith: cordoner?.manager,
    cordonedAt: timeOf(cordoner?.time),
    taints: spec.taints ?? [],
    excludeLabel: metadata.labels?.[EXCLUDE_LABEL],
    scaleDownDisabled: metadata.annotations?.[SCALE_DOWN_DISABLED],
    attachedVolumes: status.volumesAttached?.length ?? 0,
    ownSteps: Object.keys(metadata.annotations ?? {})
      .filter(stepOf)
      .sort(),
    shownStep: metadata.annotations?.[STEP_ANNOTATION],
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

export function createNodes(client: Client, follower: Follower, clock: Clock, known: KnownNodes): Cluster["nodes"] {
  // In a sweep, the drains of many groups ask for these at once.
  const marks = new Memo<Array<string | undefined>>(clock, SECOND / 5);
  let listing: Promise<NodeView[]> | undefined;
  return {
    async named(name) {
      const raw = await client.object<Wire<V1Node>>({ method: "GET", path: path`/api/v1/nodes/${name}` }, 404);
      return raw && toNode(raw);
    },
    /** Callers that overlap share one list. */
    all() {
      listing ??= client.list(nodes()).finally(() => {
        listing = undefined;
      });
      return listing;
    },
    survey: () => surveyNodes(client, nodes(), known),
    marked: (instanceId) =>
      client.list(nodes({ labelSelector: instanceId ? `${INSTANCE_LABEL}=${instanceId}` : INSTANCE_LABEL })),
    allMarks() {
      const view = ({ metadata }: Wire<V1Node>) => metadata?.annotations?.[MARKS_ANNOTATION];
      const marked = { ...nodes({ labelSelector: INSTANCE_LABEL }), view, metadataOnly: true, pageSize: 500 };
      return marks.get("", () => client.list(marked));
    },
    followNamed: (name, scope) => follower.follow(nodes({ fieldSelector: `metadata.name=${fieldValue(name)}` }), scope),
    followAll: (scope, firstPageOnly) => follower.follow({ ...nodes(), firstPageOnly }, scope),
    async patch(node, { marks, labelled, cordoned, excludeLabel, taints, scaleDownDisabled, shownStep }) {
      // Nothing else says whose marks those of a node without `providerID` are.
      const named = labelled || (node.anonymous && marks);
      const body = {
        metadata: {
          resourceVersion: node.version,
          labels: {
            ...(labelled !== undefined && { [INSTANCE_LABEL]: named ? node.instanceId : null }),
            ...(excludeLabel !== undefined && { [EXCLUDE_LABEL]: excludeLabel }),
          },
          annotations: {
            [MARKS_ANNOTATION]: marks,
            ...(shownStep !== undefined && { [STEP_ANNOTATION]: shownStep }),
            ...(scaleDownDisabled !== undefined && { [SCALE_DOWN_DISABLED]: scaleDownDisabled }),
          },
        },
        spec: { ...(cordoned !== undefined && { unschedulable: cordoned || null }), ...(taints && { taints }) },
      };
      const raw = await client.object<Wire<V1Node>>(
        { method: "PATCH", path: path`/api/v1/nodes/${node.name}`, body },
        404,
        409,
      );
      return raw && toNode(raw);
    },
    async remove({ name, uid, version }) {
      // A kubelet that starts takes the Node of its name over, UID and all. Only the version shows that.
      const body = { preconditions: { uid, resourceVersion: version } };
      return !!(await client.object({ method: "DELETE", path: path`/api/v1/nodes/${name}`, body }, 404, 409));
    },
    async kubeletRenewedAt({ name }) {
      const at = path`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`;
      const lease = await client.object<{ spec?: { renewTime?: string } }>({ method: "GET", path: at }, 404);
      return timeOf(lease?.spec?.renewTime);
    },
  };
}
