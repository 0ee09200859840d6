import { SECOND } from "../base/clock.ts";

export interface Owner {
  kind: string;
  name: string;
  apiVersion: string;
}

export interface PodView {
  namespace: string;
  name: string;
  uid: string;
  labels: Record<string, string>;
  /** Only those that a rule reads. */
  annotations: Record<string, string>;
  owner?: Owner;
  ownerUid?: string;
  node?: string;
  /** The scheduler's words, while it finds no node. */
  unschedulable?: string;
  phase: string;
  ip?: string;
  ready: boolean;
  readyChangedAt: number;
  createdAt: number;
  startedAt?: number;
  /** When the last of its containers stopped, if all have. */
  endedAt?: number;
  restarts: number;
  restartedAt?: number;
  /** A container cannot be started, or keeps crashing. */
  failing: boolean;
  /** A drain has taken its label off, so that its ReplicaSet starts another. `owner` is the one that it had. */
  released?: boolean;
  graceSeconds: number;
  /** Set once the pod is being deleted: the end of its grace period. */
  graceEndsAt?: number;
  /** How long that is. Whoever deletes a pod may give it less than it asks for. */
  grantedSeconds?: number;
  /** It is being deleted by an eviction, which its budget has allowed. */
  evicted?: boolean;
  hasFinalizers: boolean;
  containersEnded: boolean;
  /** It has one of the two system priority classes. */
  critical: boolean;
  nodeCritical: boolean;
  /** It is work that ends: its restart policy is not `Always`. */
  ends: boolean;
  /** It tolerates the cordon, or names its node and so skips the scheduler. */
  ignoresCordon: boolean;
  /** Its successor would be tied to this very node. */
  pinned: boolean;
  /** It must run beside pods with its own labels, or in no zone that has one. */
  together?: "node" | "zone";
  apartByZone: boolean;
  emptyDirs: string[];
  claims: string[];
}

export interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: Array<{ key: string; operator: string; values?: string[] }>;
}

export interface BudgetView {
  namespace: string;
  name: string;
  uid: string;
  version: string;
  selector?: Selector;
  /** 0 while the status lags behind the spec. */
  allowed: number;
  currentHealthy: number;
  desiredHealthy: number;
  expectedPods: number;
  alwaysAllowsUnready: boolean;
  /** A custom resource owns it. */
  operated: boolean;
}

/** What became of an eviction or a deletion. */
export type Outcome =
  | { kind: "accepted" }
  /** Gone, replaced, or unknown: only the pod list can tell. */
  | { kind: "unclear"; message: string }
  | { kind: "budget"; message: string; retrySoon: boolean }
  /** `goesAnyway`: the cluster itself is about to delete it. */
  | { kind: "refused"; message: string; goesAnyway?: boolean };

export const nameOf = ({ namespace, name }: { namespace: string; name: string }): string => `${namespace}/${name}`;

/** By this a Deployment's ReplicaSet knows its pods. */
export const HASH_LABEL = "pod-template-hash";

export const ANNOTATIONS = {
  mirror: "kubernetes.io/config.mirror",
  daemonPod: "cluster-autoscaler.kubernetes.io/daemonset-pod",
  doNotDisrupt: "karpenter.sh/do-not-disrupt",
  safeToEvict: "cluster-autoscaler.kubernetes.io/safe-to-evict",
  replaceFirst: "node-drainer/replace-first",
} as const;

export const typed = (value: string | undefined): string | undefined => value?.trim().toLowerCase();
export const isTrue = (value: string | undefined): boolean => typed(value) === "true";
/** When it was told to stop; long ago if it was not. */
export const deletedAt = ({ graceEndsAt = 0, graceSeconds, grantedSeconds = graceSeconds }: PodView): number =>
  graceEndsAt - grantedSeconds * SECOND;

export const hasEnded = ({ phase }: PodView): boolean => phase === "Succeeded" || phase === "Failed";

/** Kubernetes' own API groups have no dot, or end in `.k8s.io`. */
export const isCustomResource = ({ apiVersion }: Owner): boolean =>
  /\..*\//.test(apiVersion) && !apiVersion.includes(".k8s.io/");
