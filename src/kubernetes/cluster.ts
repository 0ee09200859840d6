import type { Scope } from "../base/scope.ts";
import { Client, hasStatus, type WireObject } from "./client.ts";
import { Leases } from "./leases.ts";
import { Follower } from "./live.ts";
import { type NodeEvent, postNodeEvent } from "./node-events.ts";
import { Nodes, type NodeView } from "./nodes.ts";
import { Pods } from "./pods.ts";
import type { Transport } from "./transport.ts";
import { Volumes } from "./volumes.ts";
import { Workloads } from "./workloads.ts";

/** Kubernetes as one invocation sees it. */
export interface Cluster {
  nodes: Nodes;
  pods: Pods;
  workloads: Workloads;
  volumes: Volumes;
  leases: Leases;
  postEvent(node: NodeView, event: NodeEvent): Promise<void>;
  /** The ARNs of the target groups that the AWS Load Balancer Controller fills, whoever made them. */
  boundTargetGroups(): Promise<string[]>;
}

type Binding = WireObject & { spec?: { targetGroupARN?: string } };

/** Makes no request once `scope` has closed. */
export function createCluster(transport: Transport, scope: Scope): Cluster {
  const client = new Client(transport, scope);
  const follower = new Follower(client);
  const bindings = {
    path: "/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings",
    view: (raw: Binding) => raw.spec?.targetGroupARN ?? "",
  };
  return {
    nodes: new Nodes(client, follower),
    pods: new Pods(client, follower),
    workloads: new Workloads(client, scope.clock),
    volumes: new Volumes(client, follower),
    leases: new Leases(client, follower),
    postEvent: (node, event) => postNodeEvent(client, node, event),
    boundTargetGroups: () =>
      client.list(bindings).catch((error: unknown) => {
        if (hasStatus(error, 404)) return [];
        throw error;
      }),
  };
}
