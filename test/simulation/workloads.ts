import { BEHAVIOUR } from "../sandbox/kubelet.ts";
import type { MemoryCluster } from "../sandbox/memory/cluster.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";

export interface Workload {
  kind: "Deployment" | "StatefulSet" | "DaemonSet" | "Job" | "Pod" | "Custom" | "Mirror";
  replicas?: number;
  startMs?: number;
  stopMs?: number;
  finishMs?: number;
  graceSeconds?: number;
  /** Of a bare pod or one with a custom owner. A Job's is Never. */
  restartPolicy?: "Always" | "OnFailure" | "Never";
  /** Each is a budget's spec without its selector. Two of them make every eviction fail. */
  budgets?: object[];
  /** Each pod of a StatefulSet has a volume, which takes this long to detach. */
  detachMs?: number;
  traits?: (keyof typeof TRAITS)[];
}

export const REPLACE_FIRST = "node-drainer/replace-first";
export const SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict";

export const TRAITS = {
  critical: { spec: { priorityClassName: "system-cluster-critical" } },
  nodeCritical: { spec: { priorityClassName: "system-node-critical" } },
  toleratesCordon: { spec: { tolerations: [{ key: "node.kubernetes.io/unschedulable", operator: "Exists" }] } },
  scratchData: { spec: { volumes: [{ name: "scratch", emptyDir: {} }] } },
  finalizer: { finalizers: ["example.com/never-removed"] },
  neverReady: { annotations: { [BEHAVIOUR.neverReady]: "true" } },
  doNotDisrupt: { annotations: { "karpenter.sh/do-not-disrupt": "true" } },
  notSafeToEvict: { annotations: { [SAFE_TO_EVICT]: "false" } },
  /** Its first pods get the annotation once they run; their template does not have it. */
  laterNotSafeToEvict: {},
  replaceFirst: { annotations: { [REPLACE_FIRST]: "true" } },
};

function podTemplate(name: string, workload: Workload) {
  const traits = (workload.traits ?? []).map((trait) => TRAITS[trait]);
  const annotations = Object.assign({}, ...traits.map((trait) => trait.annotations));
  for (const setting of ["startMs", "stopMs", "finishMs", "detachMs"]) {
    if (workload[setting] !== undefined) annotations[BEHAVIOUR[setting]] = String(workload[setting]);
  }
  const spec = {
    containers: [{ name, image: name }],
    terminationGracePeriodSeconds: workload.graceSeconds ?? 30,
    restartPolicy: workload.restartPolicy ?? (workload.kind === "Job" ? "Never" : "Always"),
  };
  return {
    metadata: { labels: { app: name }, annotations, finalizers: traits.find((trait) => trait.finalizers)?.finalizers },
    spec: Object.assign(spec, ...traits.map((trait) => trait.spec)),
  };
}

/** Each workload gets a namespace of its own, under the same name. */
export function deploy({ registry, store }: MemoryCluster, name: string, workload: Workload) {
  const { kind, replicas = 1 } = workload;
  const create = (what, objectName: string, spec, metadata = {}) =>
    registry.create(what, { metadata: { ...metadata, name: objectName, namespace: name }, spec });
  const template = podTemplate(name, workload);
  const selector = { matchLabels: { app: name } };
  const ordinals = Array.from({ length: replicas }, (_, ordinal) => ordinal);
  registry.create(KINDS.namespaces, { metadata: { name } });

  if (kind === "Deployment") create(KINDS.deployments, name, { replicas, selector, template });
  if (kind === "DaemonSet") create(KINDS.daemonSets, name, { selector, template });
  if (kind === "Job") create(KINDS.jobs, name, { parallelism: replicas, template });
  if (kind === "Pod") for (const n of ordinals) create(KINDS.pods, `${name}-${n}`, template.spec, template.metadata);
  if (kind === "Custom") {
    const ownerReferences = [{ apiVersion: "example.com/v1", kind: "Workflow", name, uid: name, controller: true }];
    for (const n of ordinals)
      create(KINDS.pods, `${name}-${n}`, template.spec, { ...template.metadata, ownerReferences });
  }
  if (kind === "Mirror") {
    for (const { metadata } of store.all(KINDS.nodes)) {
      const ownerReferences = [
        { apiVersion: "v1", kind: "Node", name: metadata.name, uid: metadata.uid, controller: true },
      ];
      const mirror = { annotations: { "kubernetes.io/config.mirror": "hash" }, ownerReferences };
      create(KINDS.pods, `${name}-${metadata.name}`, { ...template.spec, nodeName: metadata.name }, mirror);
    }
  }
  if (kind === "StatefulSet") {
    const volumeClaimTemplates = workload.detachMs === undefined ? [] : [{ metadata: { name: "data" } }];
    for (const n of volumeClaimTemplates.length > 0 ? ordinals : []) {
      create(KINDS.claims, `data-${name}-${n}`, { volumeName: `volume-${name}-${n}` });
    }
    create(KINDS.statefulSets, name, {
      replicas,
      selector,
      template,
      volumeClaimTemplates,
      podManagementPolicy: "Parallel",
    });
  }
  for (const [index, budget] of (workload.budgets ?? []).entries()) {
    create(KINDS.budgets, `${name}-budget-${index}`, { selector, ...budget });
  }
}

/** What a workload does to its own pods once they run. */
export function settle({ registry, store }: MemoryCluster, name: string, { traits = [] }: Workload) {
  if (!traits.includes("laterNotSafeToEvict")) return;
  for (const pod of store.all(KINDS.pods, ({ metadata }) => metadata.namespace === name))
    registry.patch(KINDS.pods, pod, { metadata: { annotations: { [SAFE_TO_EVICT]: "false" } } });
}
