import { unique } from "../base/collections.ts";
import type { Blocker } from "../model/blocker.ts";
import type { NodeView } from "../model/node.ts";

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
export function whyUnusable({ name: subject, ready, taints }: NodeView): Blocker | undefined {
  if (!ready) return { kind: "unreported", subject };
  if (ready.status !== "True") return { kind: "not-ready", subject, detail: ready.message };
  const detail = unique(taints.map(({ key }) => key).filter(isStartUpTaint)).join(", ");
  return detail ? { kind: "start-up-taint", subject, detail } : undefined;
}
