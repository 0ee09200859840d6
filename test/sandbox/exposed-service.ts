import { SECOND } from "../../src/base/clock.ts";
import type { AwsModel } from "./aws/model.ts";
import type { BalancerSpec } from "./aws/targets.ts";
import type { Client } from "./client.ts";
import { instanceIdOf, isReady, runLoadBalancerController } from "./load-balancer-controller.ts";
import { apply } from "./manifests.ts";
import type { Route, Traffic } from "./traffic.ts";

export interface Exposure extends Route, Pick<BalancerSpec, "kind" | "drainSeconds" | "spreadMs" | "tags"> {
  /** Of the Service and its load balancer. Default: the app's. */
  name?: string;
  /** The controller's. Default 1 s. */
  lagMs?: number;
  /** Between health checks. Default 10 s, as the controllers set it. */
  checkMs?: number;
}

/** The controllers' default thresholds. */
function thresholds({ kind, policy }: Exposure) {
  if (kind === "classic") return { healthyAfter: 2, unhealthyAfter: 6 };
  const both = kind === "network" && policy === "Cluster" ? 3 : 2;
  return { healthyAfter: both, unhealthyAfter: both };
}

/** How each controller tags what it makes. An Ingress's target group names its Service only in a TargetGroupBinding. */
export function tagsFor(kind: Exposure["kind"], cluster: string, service: string) {
  if (kind === "classic")
    return { [`kubernetes.io/cluster/${cluster}`]: "owned", "kubernetes.io/service-name": service };
  return { "elbv2.k8s.aws/cluster": cluster, [`${kind === "network" ? "service" : "ingress"}.k8s.aws/stack`]: service };
}

/**
 * Puts an app behind a Service, a load balancer and its controller, as if that had been long ago.
 * Call it once `traffic` sees the app's pods serving.
 */
export async function expose(
  { kube, aws, clusterName }: { kube: Client; aws: AwsModel; clusterName: string },
  traffic: Traffic,
  exposure: Exposure,
) {
  const { namespace, app, name = app, policy, kind = "application", drainSeconds = 300, spreadMs } = exposure;
  const spec = {
    type: kind === "application" ? "NodePort" : "LoadBalancer",
    externalTrafficPolicy: policy,
    selector: { app },
    ports: [{ port: 80 }],
  };
  await apply(kube, [{ apiVersion: "v1", kind: "Service", metadata: { namespace, name }, spec }]);
  const address = aws.addTargetGroup({
    name,
    kind,
    drainSeconds,
    spreadMs,
    tags: exposure.tags ?? tagsFor(kind, clusterName, `${namespace}/${name}`),
    targets: (await kube.list("/api/v1/nodes")).filter(isReady).map(instanceIdOf),
    healthCheck: {
      ...thresholds(exposure),
      intervalMs: exposure.checkMs ?? 10 * SECOND,
      passes: (id) => traffic.passes(exposure, id),
    },
  });
  return { address, stop: runLoadBalancerController(kube, aws, address, { lagMs: exposure.lagMs ?? SECOND }) };
}
