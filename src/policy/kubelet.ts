import { SECOND } from "../base/clock.ts";
import { isSilent, type NodeView } from "../model/node.ts";

// After an outage of the control plane a live kubelet can be called silent until its next report, ten seconds on.
const BENEFIT_OF_DOUBT_MS = 15 * SECOND;

export const kubeletDeadAt = (node: NodeView): number =>
  isSilent(node) ? (node.ready?.changedAt ?? 0) + BENEFIT_OF_DOUBT_MS : Number.POSITIVE_INFINITY;

export const isKubeletDead = (node: NodeView, now: number): boolean => now >= kubeletDeadAt(node);
