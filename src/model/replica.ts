import type { Workload } from "./workload.ts";

/** A workload's pod, as far as it shows whether the workload came up. */
export interface Replica {
  name: string;
  workload?: Workload;
  node?: string;
  createdAt: number;
  ready: boolean;
  readyChangedAt: number;
  leaving: boolean;
  restarts: number;
  restartedAt?: number;
  /** The scheduler's words, while it finds no node. */
  unschedulable?: string;
}

export interface Replicas {
  wanted: number;
  /** Without those that have ended. */
  pods: Replica[];
}
