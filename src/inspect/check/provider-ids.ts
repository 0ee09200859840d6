import { count, firstFew } from "../../base/text.ts";
import { isReady, type NodeView } from "../../model/node.ts";
import type { Finding } from "../answers.ts";
import { findingsOf } from "./findings.ts";

const AWAITS_CLOUD_CONTROLLER = "node.cloudprovider.kubernetes.io/uninitialized";

export function checkProviderIds(nodes: readonly NodeView[]): Finding[] {
  const names = nodes
    .filter(
      (node) => node.anonymous && isReady(node) && !node.taints.some(({ key }) => key === AWAITS_CLOUD_CONTROLLER),
    )
    .map(({ name }) => name);
  if (names.length === 0) return [];
  return [
    findingsOf("cluster").warning(
      `no providerID on ${count(names.length, "node")} (${firstFew(names, 3)}): such a node is drained only if it is named after its instance's private DNS name or id`,
      "Start the kubelet with --provider-id=aws:///ZONE/INSTANCE_ID, or run the AWS cloud controller manager.",
    ),
  ];
}
