import type { Scope } from "../base/scope.ts";
import type { LeaseContent, LeaseKind, LeaseView } from "./lease.ts";
import type { ServiceName, ServiceView, TargetGroupBinding } from "./load-balancer.ts";
import type { NodeEvent, NodePatch, NodeView } from "./node.ts";
import type { BudgetView, Outcome, PodView } from "./pod.ts";
import type { Controller, Workload } from "./workload.ts";
/** A list that a watch keeps current. */
export interface Live<View> {
  /** Throws while the list is not known to be current. */
  read(): Promise<View[]>;
  /** When the latest successful list was asked for. */
  listedAt(): number;
  /** Lists again, for a decision that must not rest on a watch alone. A list that was asked for `since` then will do. */
  reload(since?: number): Promise<View[]>;
  stop(): void;
}

export interface Attachment {
  node: string;
  volume?: string;
  detachingSince?: number;
}

/** The pods of a namespace that are not on one node, and have one of these values under `label`, if there is one. */
export interface PeerQuery {
  namespace: string;
  notOn?: string;
  label?: string;
  values: string[];
}

/** Kubernetes as one invocation sees it, with no way to change anything. A `Live` wakes its scope on each change. */
export interface ClusterReader {
  /** The 34 of the API server's v1.34.1. */
  minorVersion(): Promise<number | undefined>;
  nodes: {
    named(name: string): Promise<NodeView | undefined>;
    all(): Promise<NodeView[]>;
    /** All of them, cheaply. Of a node that is Ready and uncordoned, only that, its taints and its annotations are sure to be current. */
    survey(): Promise<NodeView[]>;
    /** Those that carry our label, as leaving nodes do, for any instance or for one. */
    marked(instanceId?: string): Promise<NodeView[]>;
    /** Our annotation on each of those, without the bulk of the nodes. */
    allMarks(): Promise<Array<string | undefined>>;
    followNamed(name: string, scope: Scope): Live<NodeView>;
    /** With `firstPageOnly`, a large cluster's nodes show up only as they are added or changed. */
    followAll(scope: Scope, firstPageOnly: boolean): Live<NodeView>;
    /** When the node's kubelet last showed life. */
    kubeletRenewedAt(node: NodeView): Promise<number | undefined>;
  };
  pods: {
    on(node: string): Promise<PodView[]>;
    followOn(node: string, scope: Scope): Live<PodView>;
    budgetsIn(namespace: string): Promise<BudgetView[]>;
    followBudgetsIn(namespace: string, scope: Scope): Live<BudgetView>;
  };
  /** What a drain needs to know of the other nodes. */
  peers: {
    all(query: PeerQuery): Promise<PodView[]>;
    firstPage(query: PeerQuery): Promise<{ pods: PodView[]; more: boolean }>;
    /** The pods created since then that are not Ready. It reads every pod of the cluster. */
    unreadySince(time: number): Promise<PodView[]>;
    follow(query: PeerQuery, scope: Scope): Live<PodView>;
    /** By the cordon and not by our label, which a policy may have refused. */
    cordonedNodes(): Promise<Array<{ name: string; marks?: string }>>;
    someSchedulableNodes(): Promise<{ nodes: NodeView[]; more: boolean }>;
  };
  workloads: {
    deploymentsIn(namespace: string): Promise<Controller[]>;
    /** A ReplicaSet or StatefulSet. `undefined` if it is gone, or of another kind. */
    controller(workload: Workload): Promise<Controller | undefined>;
    /** What keeps the function from taking `pod-template-hash` off a pod, if anything does. */
    whyNoRelease(namespace: string): Promise<string | undefined>;
  };
  volumes: {
    followAttachments(scope: Scope): Live<Attachment>;
    /** Whether only one node can mount its volume. */
    isExclusive(namespace: string, claim: string): Promise<boolean>;
    behindClaim(namespace: string, claim: string): Promise<string | undefined>;
    /** Missing for a volume that was made by hand. */
    provisionerOf(namespace: string, claim: string): Promise<string | undefined>;
  };
  leases: {
    all(): Promise<LeaseView[]>;
    named(name: string): Promise<LeaseView | undefined>;
    followKind(kind: LeaseKind, scope: Scope): Live<LeaseView>;
    followNamed(name: string, scope: Scope): Live<LeaseView>;
  };
  services: {
    named(service: ServiceName): Promise<ServiceView | undefined>;
    /** None where the AWS Load Balancer Controller is not installed. */
    targetGroupBindings(): Promise<TargetGroupBinding[]>;
  };
}

export type Cluster = ClusterReader & {
  nodes: {
    /** `undefined` if the node is no longer exactly as it was seen. */
    patch(node: NodeView, patch: NodePatch): Promise<NodeView | undefined>;
    /** False if it is gone already, or another Node has taken its name. */
    remove(node: NodeView): Promise<boolean>;
  };
  /** `delete` goes past any budget. */
  pods: Record<"evict" | "delete", (pod: PodView, graceSeconds?: number) => Promise<Outcome>>;
  /** Without that label a pod goes on serving while its ReplicaSet starts another. With it, it is adopted again. */
  workloads: { setTemplateHash(pod: PodView, hash: string | null): Promise<void> };
  leases: {
    /** Creates the Lease, or replaces `seen`. `undefined` if someone else wrote first. */
    write(content: LeaseContent, seen?: LeaseView): Promise<LeaseView | undefined>;
    /** False if it has changed or gone since it was seen. */
    remove(lease: LeaseView): Promise<boolean>;
  };
  postEvent(node: NodeView, event: NodeEvent): Promise<void>;
};
