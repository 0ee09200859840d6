import type { Scope } from "../base/scope.ts";
import type { Blocker } from "../model/blocker.ts";
import type { Group } from "../model/group.ts";
import type { HookResult } from "../model/hook.ts";
import type { Work } from "../model/work.ts";
import type { Lock } from "../state/lock.ts";
import type { NodeTracker } from "./node-tracker.ts";
import type { Runtime } from "./runtime.ts";
import type { WaitTimes } from "./wait-times.ts";

/** One instance's wait, as its task sees it. */
export interface Job extends Runtime {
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
  /** Throws unless the action is still open. Call it before each change to the cluster. */
  confirm(how?: "afresh"): Promise<void>;
  /** Brings `times` up to date with the controls, and says whether it could. Call it before evicting. */
  hearControls(): Promise<boolean>;
  /** Lets the invocation's other drains begin. */
  cordonDone(): void;
}

type Basics = "settings" | "clock" | "scope" | "log" | "group" | "instanceId" | "work";
/** What a part of the work is handed: which wait it is, and only what it names besides. */
export type Needs<Part extends keyof Job> = Pick<Job, Basics | Part>;

export interface Wait {
  kind: "wait";
  blockers: Blocker[];
  /** A step follows anyway whenever something that it watches changes. */
  wakeAt?: number;
  /** How long changes may pile up before the next step. */
  calmMs?: number;
  /** A pod that has to go has not had its signal. */
  unsignalled?: boolean;
}

export interface Complete {
  kind: "complete";
  result: HookResult;
  reason: string;
  /** Each pod that was left or forced, and why. */
  pods?: string[];
  /** The workloads that those pods belong to, each as `Deployment shop/web`. */
  workloads?: string[];
  forced?: boolean;
  /** The machine goes with pods that were not told to stop, for all we know. */
  unsignalled?: boolean;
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
  /**
   * The verdict at the deadline. `failed` says that the last step threw, and `waitedFor` is then its error. Otherwise a
   * read that the verdict needs can fail too, and that is returned.
   */
  timeUp(waitedFor: string, failed: boolean): Promise<Next>;
  /** After the action has ended, by us or not. */
  tidy?(): Promise<void>;
}

export const wait = (blocker: Blocker, wakeAt?: number): Wait => ({ kind: "wait", blockers: [blocker], wakeAt });
export const hasFailed = ({ blockers }: Wait): boolean => blockers[0]?.kind === "error";
export const proceed = (reason: string): Complete => ({ kind: "complete", result: "CONTINUE", reason });
export const abandon = (reason: string): Complete => ({ kind: "complete", result: "ABANDON", reason });
