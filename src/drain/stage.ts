import type { Blocker } from "../model/blocker.ts";
import type { Group } from "../model/group.ts";
import type { Machine } from "../model/machine.ts";
import type { NodeView } from "../model/node.ts";
import type { PlannedWait } from "../model/plan.ts";
import type { PodView } from "../model/pod.ts";
import type { Hold } from "../policy/planner.ts";
import { isMoving, type PodForecast } from "../policy/pod-forecast.ts";
import type { Verdict } from "../policy/rules.ts";
import type { Slot } from "../policy/timetable.ts";
import type { Job } from "../worker/job.ts";
import type { Reader } from "../worker/runtime.ts";
import type { Terms } from "./terms.ts";
/** One round of a drain, as the stages see it. */
export interface Pass {
  node: NodeView;
  terms: Terms;
  /** The Node is deleted, but its machine, and perhaps its pods, still run. */
  orphaned: boolean;
  /** The cordon and the marks are not on the node, but may yet be. Other changes to it build on them. */
  cordonPending: boolean;
  /** Another invocation had begun this drain. */
  resumed: boolean;
  pods: readonly PodView[];
  /** Those of them that are still to be evicted, now or later. */
  toEvict: readonly PodView[];
  /** What the pod rules say. */
  judge(pod: PodView): Verdict;
  /** Whether it is shutting down, or has been asked to. */
  isGoing(pod: PodView): boolean;
  /** The timetable. It ends each hold on a pod by itself, so a stage does no arithmetic on the deadline. */
  slotOf(pod: PodView): Slot;
  /** Asks for another pass by then. One follows anyway whenever something that is watched changes. */
  wakeAt(time: number): void;
}

/** Why each pod is kept back, by its UID. */
export type Kept = ReadonlyMap<string, Hold>;

/** A stage's part in one drain, in the order in which it is asked. It throws when it cannot know: see `GuardedStage`. */
export interface StageRun {
  /** If no stage expects to hold the node, one write both cordons it and takes it out of service. */
  expectsToHold?(): boolean;
  /** Whether the hold that stands in for its missing answer is a firm one. */
  isFirmInDoubt?(): boolean;
  /** Before the node leaves service. The stages after the first that holds are not asked. */
  beforeBegin?(pass: Pass): Promise<Hold | undefined>;
  /** In each pass once it has left service. */
  onBegun?(pass: Pass): Promise<void> | void;
  /** The pods that this stage would like kept back. `kept` are those that earlier stages keep. */
  keeps?(pass: Pass, kept: Kept): Promise<Kept>;
  /** The last word on pods that nothing else holds any more, and that would be evicted now. */
  beforeEvicting?(pass: Pass, pods: readonly PodView[]): Promise<Kept>;
  /** Is told why each pod is still there. */
  afterEvicting?(pass: Pass, blockers: readonly Blocker[]): Promise<void>;
  /** Once the pods are gone, before CONTINUE. */
  afterEmpty?(pass: Pass, staying: readonly PodView[]): Promise<Blocker[]>;
  /** After the action has ended, by us or not. */
  tidy?(): Promise<void>;
}

/** A node that might be drained, with no way to change it. */
export interface Scene extends Reader {
  node: NodeView;
  group?: Group;
  machine?: Machine;
  kubeletDead: boolean;
  /** What would become of each pod. */
  pods: PodForecast[];
}

export interface Stage {
  /** What it reads, to say so should that fail. */
  reads: string;
  start(job: Job): StageRun;
  /** What it would wait for. `plan` and a dry run ask this. */
  forecast(scene: Scene): Promise<PlannedWait[]>;
}

export const keepAll = (pods: readonly PodView[], hold: Hold | undefined): Kept =>
  new Map(hold && pods.map(({ uid }) => [uid, hold]));

export const movingIn = ({ pods }: Scene): PodView[] => pods.flatMap(({ pod, plan }) => (isMoving(plan) ? pod : []));
