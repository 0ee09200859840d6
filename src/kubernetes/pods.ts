import type { V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import { messageOf } from "../base/errors.ts";
import type { Cluster } from "../model/cluster.ts";
import { ANNOTATIONS, type BudgetView, isCustomResource, type Outcome, type PodView } from "../model/pod.ts";
import { type Call, type Client, type Collection, fieldValue, path, timeOf, type Wire } from "./client.ts";
import { outcomeOf } from "./evictions.ts";
import type { Follower } from "./live.ts";

const READ_ANNOTATIONS = new Set<string>(Object.values(ANNOTATIONS));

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

export function toPod(raw: Wire<V1Pod>): PodView {
  const { metadata = {}, spec, status = {} } = raw;
  const name = metadata.name ?? "";
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  const volumes = spec?.volumes ?? [];
  const containers = [...(status.containerStatuses ?? []), ...(status.initContainerStatuses ?? [])];
  return {
    namespace: metadata.namespace ?? "",
    name,
    uid: metadata.uid ?? "",
    labels: metadata.labels ?? {},
    annotations: Object.fromEntries(
      Object.entries(metadata.annotations ?? {}).filter(([key]) => READ_ANNOTATIONS.has(key)),
    ),
    owner: owner && { kind: owner.kind, name: owner.name, apiVersion: owner.apiVersion },
    node: spec?.nodeName,
    unschedulable: spec?.nodeName ? undefined : status.conditions?.find(({ type }) => type === "PodScheduled")?.message,
    phase: status.phase ?? "Pending",
    ready: !!status.conditions?.some((condition) => condition.type === "Ready" && condition.status === "True"),
    startedAt: timeOf(status.startTime),
    graceSeconds: spec?.terminationGracePeriodSeconds ?? 30,
    graceEndsAt: timeOf(metadata.deletionTimestamp),
    hasFinalizers: !!metadata.finalizers?.length,
    containersEnded: containers.length > 0 && containers.every(({ state }) => state?.terminated),
    critical: ["system-cluster-critical", "system-node-critical"].includes(spec?.priorityClassName ?? ""),
    nodeCritical: spec?.priorityClassName === "system-node-critical",
    ends: (spec?.restartPolicy ?? "Always") !== "Always",
    ignoresCordon: ignoresCordon(raw),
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
