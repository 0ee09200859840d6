import { hasStatus } from "../base/errors.ts";
import type { Scope } from "../base/scope.ts";
import type { Cluster } from "../model/cluster.ts";
import { Client, type WireObject } from "./client.ts";
import { createLeases } from "./leases.ts";
import { Follower } from "./live.ts";
import { postNodeEvent } from "./node-events.ts";
import { createNodes } from "./nodes.ts";
import { createPeers } from "./peers.ts";
import { createPods } from "./pods.ts";
import type { Transport } from "./transport.ts";
import { createVolumes } from "./volumes.ts";
import { createWorkloads } from "./workloads.ts";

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
    nodes: createNodes(client, follower, scope.clock),
    pods: createPods(client, follower),
    peers: createPeers(client, follower),
    workloads: createWorkloads(client, scope.clock),
    volumes: createVolumes(client, follower),
    leases: createLeases(client, follower),
    postEvent: (node, event) => postNodeEvent(client, node, event),
    boundTargetGroups: () =>
      client.list(bindings).catch((error: unknown) => {
        if (hasStatus(error, 404)) return [];
        throw error;
      }),
  };
}
