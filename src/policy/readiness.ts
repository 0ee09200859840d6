import type { NodeView } from "../kubernetes/nodes.ts";

/** Each is taken off by whatever the node still lacks. Any other taint may be there for good. */
const START_UP_TAINTS = new Set([
  "node.kubernetes.io/not-ready",
  "node.kubernetes.io/unreachable",
  "node.kubernetes.io/network-unavailable",
  "node.cloudprovider.kubernetes.io/uninitialized",
  "node.cloudprovider.kubernetes.io/shutdown",
  "ebs.csi.aws.com/agent-not-ready",
  "efs.csi.aws.com/agent-not-ready",
  "node.cilium.io/agent-not-ready",
]);
const START_UP_PREFIXES = ["readiness.k8s.io/", "startup-taint.cluster-autoscaler.kubernetes.io/"];

const isStartUpTaint = (key: string): boolean =>
  START_UP_TAINTS.has(key) || START_UP_PREFIXES.some((prefix) => key.startsWith(prefix));

/** Why pods cannot run on the node yet, if they cannot. */
export function whyUnusable({ name, ready, taints }: NodeView): string | undefined {
  if (!ready) return `node ${name} has not reported yet`;
  if (ready.status !== "True") return `node ${name} is not Ready${ready.message ? `: ${ready.message}` : ""}`;
  const startingUp = taints.map(({ key }) => key).filter(isStartUpTaint);
  return startingUp.length > 0
    ? `node ${name} still has the start-up taint ${[...new Set(startingUp)].join(", ")}`
    : undefined;
}
