import type { Cloud } from "../aws/cloud.ts";
import type { HookResult } from "../aws/hooks.ts";
import type { Clock } from "../base/clock.ts";
import type { Log } from "../base/log.ts";
import type { Measure } from "../base/metrics.ts";
import type { Scope } from "../base/scope.ts";
import type { Settings } from "../config/settings.ts";
import type { Cluster } from "../kubernetes/cluster.ts";
import type { NodeEvent } from "../kubernetes/node-events.ts";
import type { NodeView } from "../kubernetes/nodes.ts";

/** All that one invocation works with. */
export interface Runtime {
  settings: Settings;
  clock: Clock;
  cloud: Cloud;
  cluster: Cluster;
  log: Log;
  measure: Measure;
  random(): number;
  /** Closes when the invocation returns. */
  scope: Scope;
  /** When work must stop, so that the invocation can still return cleanly. */
  endsAt: number;
  /** Unique to each call, across invocations. */
  newHolderName(): string;
  /** The instances whose nodes this invocation is about to cordon; each promise ends once that is done or off. */
  cordoning: Map<string, Promise<void>>;
  /** Best effort, like `notify`: neither waits nor fails. */
  postEvent(node: NodeView | undefined, event: NodeEvent): void;
  notify(subject: string, text: string): void;
}

export interface Answer {
  outcome: "completed" | "drained" | "handed-over" | "busy" | "ended" | "ignored" | "reconciled" | "failed";
  reason: string;
  instanceId?: string;
  group?: string;
  node?: string;
  result?: HookResult;
}
