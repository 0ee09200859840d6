import type { Group } from "../aws/groups.ts";
import type { HookResult } from "../aws/hooks.ts";
import type { Log } from "../base/log.ts";
import type { Scope } from "../base/scope.ts";
import type { Lock } from "../state/lock.ts";
import type { Work } from "../state/work-record.ts";
import type { NodeTracker } from "./node-tracker.ts";
import type { Runtime } from "./runtime.ts";
import type { WaitTimes } from "./wait-times.ts";

/** One instance's wait, as its task sees it. */
export interface Job {
  rt: Runtime;
  instanceId: string;
  group: Group;
  work: Work;
  /** Where the event says that the instance comes from, if it says. */
  origin?: string;
  times: WaitTimes;
  /** Wakes the task; closes when the work stops, for whatever reason. */
  scope: Scope;
  lock: Lock;
  tracker: NodeTracker;
  readonly log: Log;
  /** Throws unless the action is still open. Call it before each change to the cluster. */
  confirm(how?: "afresh"): Promise<void>;
  /** Lets the invocation's other drains begin. */
  cordonDone(): void;
}

export interface Wait {
  kind: "wait";
  blocker: string;
  /** A step follows anyway whenever something that it watches changes. */
  wakeAt?: number;
  /** Pods that the cluster refuses to evict. */
  blockedPods?: number;
  /** Nothing holds the node but pods that are on their way. */
  countdown?: boolean;
  /** How long changes may pile up before the next step. */
  calmMs?: number;
}

export interface Complete {
  kind: "complete";
  result: HookResult;
  reason: string;
  /** Each pod that was left or forced, and why. */
  pods?: string[];
  forced?: boolean;
}

export type Next = Wait | Complete;

/** A transition's work. Each step reads the present state, so it can be repeated or cut off anywhere. */
export interface Task {
  /** What can be decided without the cluster. */
  shortcut?(): Promise<Complete | undefined>;
  /** Reads that the first step will need, made while the lock is being taken. */
  lookAhead?(): Promise<void>;
  /** Throws when it cannot know. */
  step(): Promise<Next>;
  /** The verdict at the deadline. `failed` says that the last step threw, and `blocker` is then its error. */
  timeUp(last: Wait & { failed?: boolean }): Promise<Complete>;
  /** After the action has ended, by us or not. */
  tidy?(): Promise<void>;
}

export const wait = (blocker: string, wakeAt?: number): Wait => ({ kind: "wait", blocker, wakeAt });
export const proceed = (reason: string): Complete => ({ kind: "complete", result: "CONTINUE", reason });
export const abandon = (reason: string): Complete => ({ kind: "complete", result: "ABANDON", reason });
