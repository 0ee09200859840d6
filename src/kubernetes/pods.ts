import type { V1Pod, V1PodAffinity, V1PodDisruptionBudget } from "@kubernetes/client-node";
import { messageOf } from "../base/errors.ts";
import type { Cluster } from "../model/cluster.ts";
import {
  ANNOTATIONS,
  type BudgetView,
  isCustomResource,
  type Outcome,
  type Owner,
  type PodView,
} from "../model/pod.ts";
import { selects } from "../policy/budgets.ts";
import { type Call, type Client, type Collection, fieldValue, path, timeOf, type Wire } from "./client.ts";
import { outcomeOf } from "./evictions.ts";
import type { Follower } from "./live.ts";

const READ_ANNOTATIONS = new Set<string>(Object.values(ANNOTATIONS));
const HOSTNAME = "kubernetes.io/hostname";
/** The kubelet's reasons for a container that waits, and not just for its turn. */
const FAILING = /BackOff$|^Err|Error$|^InvalidImageName$/;

/** The scheduler's binding leaves no such entry; a pod that was created with its node's name has one. */
export const namesItsNode = ({ metadata }: Wire<V1Pod>): boolean =>
  !!metadata?.managedFields?.some(
    ({ fieldsV1, subresource }) =>
      !subresource && (fieldsV1 as { "f:spec"?: { "f:nodeName"?: object } } | undefined)?.["f:spec"]?.["f:nodeName"],
  );

function ignoresCordon(raw: Wire<V1Pod>): boolean {
  const tolerates = raw.spec?.tolerations?.some(
    ({ key, operator, effect }) =>
      (key ? key === "node.kubernetes.io/unschedulable" : operator === "Exists") &&
      (!effect || effect === "NoSchedule"),
  );
  return !!tolerates || namesItsNode(raw);
}

function isPinned(raw: Wire<V1Pod>, owner: Owner | undefined): boolean {
  const { nodeSelector, affinity } = raw.spec ?? {};
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const namesOneNode = ({ matchExpressions = [], matchFields = [] }: (typeof terms)[number]): boolean =>
    [...matchExpressions, ...matchFields].some(
      ({ key, operator, values }) =>
        [HOSTNAME, "metadata.name"].includes(key) && operator === "In" && values?.length === 1,
    );
  // An operator that names a pod's node may name another for the next.
  const byTemplate = !!owner && !isCustomResource(owner) && namesItsNode(raw);
  return byTemplate || !!nodeSelector?.[HOSTNAME] || (terms.length === 1 && terms.every(namesOneNode));
}

/** The topology keys by which the pod's required terms select the pod itself, and so its fellow replicas. */
const keysAmongOwnKind = ({ metadata }: Wire<V1Pod>, affinity: Wire<V1PodAffinity> | undefined): string[] =>
  (affinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [])
    .filter(({ labelSelector }) => selects(labelSelector, metadata?.labels ?? {}))
    .map(({ topologyKey }) => topologyKey);

export function toPod(raw: Wire<V1Pod>): PodView {
  const { metadata = {}, spec, status = {} } = raw;
  const name = metadata.name ?? "";
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  const volumes = spec?.volumes ?? [];
  const containers = [...(status.containerStatuses ?? []), ...(status.initContainerStatuses ?? [])];
  const ready = status.conditions?.find(({ type }) => type === "Ready");
  const createdAt = timeOf(metadata.creationTimestamp) ?? 0;
  const containersEnded = containers.length > 0 && containers.every(({ state }) => state?.terminated);
  const latest = (times: Array<string | undefined>): number | undefined => timeOf(times.filter(Boolean).sort().at(-1));
  const together = keysAmongOwnKind(raw, spec?.affinity?.podAffinity);
  return {
    namespace: metadata.namespace ?? "",
    name,
    uid: metadata.uid ?? "",
    labels: metadata.labels ?? {},
    annotations: Object.fromEntries(
      Object.entries(metadata.annotations ?? {}).filter(([key]) => READ_ANNOTATIONS.has(key)),
    ),
    owner: owner && { kind: owner.kind, name: owner.name, apiVersion: owner.apiVersion },
    ownerUid: owner?.uid,
    node: spec?.nodeName,
    unschedulable: spec?.nodeName ? undefined : status.conditions?.find(({ type }) => type === "PodScheduled")?.message,
    phase: status.phase ?? "Pending",
    ip: status.podIP,
    ready: ready?.status === "True",
    readyChangedAt: timeOf(ready?.lastTransitionTime) ?? createdAt,
    createdAt,
    endedAt: containersEnded ? latest(containers.map(({ state }) => state?.terminated?.finishedAt)) : undefined,
    restarts: Math.max(0, ...containers.map(({ restartCount }) => restartCount)),
    restartedAt: latest(containers.map(({ lastState }) => lastState?.terminated?.finishedAt)),
    failing: containers.some(({ state }) => FAILING.test(state?.waiting?.reason ?? "")),
    startedAt: timeOf(status.startTime),
    graceSeconds: spec?.terminationGracePeriodSeconds ?? 30,
    graceEndsAt: timeOf(metadata.deletionTimestamp),
    grantedSeconds: metadata.deletionGracePeriodSeconds,
    evicted:
      !!metadata.deletionTimestamp && status.conditions?.some(({ reason }) => reason === "EvictionByEvictionAPI"),
    hasFinalizers: !!metadata.finalizers?.length,
    containersEnded,
    critical: ["system-cluster-critical", "system-node-critical"].includes(spec?.priorityClassName ?? ""),
    nodeCritical: spec?.priorityClassName === "system-node-critical",
    ends: (spec?.restartPolicy ?? "Always") !== "Always",
    ignoresCordon: ignoresCordon(raw),
    pinned: isPinned(raw, owner),
    together: together.includes(HOSTNAME) ? "node" : together[0] ? "zone" : undefined,
    apartByZone: keysAmongOwnKind(raw, spec?.affinity?.podAntiAffinity).some((key) => key !== HOSTNAME),
    emptyDirs: volumes.filter((volume) => volume.emptyDir).map((volume) => volume.name),
    claims: volumes.flatMap(
      (volume) => volume.persistentVolumeClaim?.claimName ?? (volume.ephemeral ? `${name}-${volume.name}` : []),
    ),
  };
}

function toBudget({ metadata = {}, spec = {}, status }: Wire<V1PodDisruptionBudget>): BudgetView {
  return {
    namespace: metadata.namespace ?? "",
    name: metadata.name ?? "",
    uid: metadata.uid ?? "",
    version: metadata.resourceVersion ?? "",
    selector: spec.selector ?? undefined,
    allowed: status?.observedGeneration === metadata.generation ? Math.max(0, status?.disruptionsAllowed ?? 0) : 0,
    currentHealthy: status?.currentHealthy ?? 0,
    desiredHealthy: status?.desiredHealthy ?? 0,
    expectedPods: status?.expectedPods ?? 0,
    alwaysAllowsUnready: spec.unhealthyPodEvictionPolicy === "AlwaysAllow",
    operated: metadata.ownerReferences?.some(isCustomResource) ?? false,
  };
}

const podsOn = (node: string): Collection<Wire<V1Pod>, PodView> => ({
  path: "/api/v1/pods",
  query: { fieldSelector: `spec.nodeName=${fieldValue(node)}` },
  view: toPod,
});

const budgetsIn = (namespace: string): Collection<Wire<V1PodDisruptionBudget>, BudgetView> => ({
  path: path`/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`,
  view: toBudget,
});

/** The UID keeps a successor of the same name safe. A grace period, where given, replaces the pod's own. */
const deleteOptions = ({ uid }: PodView, graceSeconds?: number) => ({
  preconditions: { uid },
  ...(graceSeconds !== undefined && { gracePeriodSeconds: graceSeconds }),
});

/** Pods and their disruption budgets. */
export function createPods(client: Client, follower: Follower): Cluster["pods"] {
  const attempt = (call: Call): Promise<Outcome> =>
    client.send(call).then(outcomeOf, (error: unknown) => ({ kind: "unclear", message: messageOf(error) }));
  return {
    on: (node) => client.list(podsOn(node)),
    followOn: (node, scope) => follower.follow(podsOn(node), scope),
    budgetsIn: (namespace) => client.list(budgetsIn(namespace)),
    followBudgetsIn: (namespace, scope) => follower.follow(budgetsIn(namespace), scope),
    evict(pod, graceSeconds) {
      const { namespace, name } = pod;
      return attempt({
        method: "POST",
        path: path`/api/v1/namespaces/${namespace}/pods/${name}/eviction`,
        body: {
          apiVersion: "policy/v1",
          kind: "Eviction",
          metadata: { namespace, name },
          deleteOptions: deleteOptions(pod, graceSeconds),
        },
      });
    },
    delete(pod, graceSeconds) {
      const at = path`/api/v1/namespaces/${pod.namespace}/pods/${pod.name}`;
      return attempt({ method: "DELETE", path: at, body: deleteOptions(pod, graceSeconds) });
    },
  };
}
