import type { Blocker } from "../model/blocker.ts";
import type { Machine } from "../model/machine.ts";
import type { PodView } from "../model/pod.ts";
import type { Work } from "../model/work.ts";
import type { Verdict } from "../policy/rules.ts";
import type { Slot } from "../policy/timetable.ts";
import type { Pause } from "../state/controls.ts";
import type { WorkRecord } from "../state/work-record.ts";
import type { Job } from "../worker/job.ts";
import type { Reads } from "../worker/reads.ts";
import type { Reader } from "../worker/runtime.ts";
import type { Viewpoint, Workloads } from "../workloads/workloads.ts";
import type { Terms } from "./terms.ts";

/** What a stage holds back, and for how long at most. The engine keeps the time, and the timetable has the last word. */
export interface Hold {
  /** Its kind and subject are the hold's identity. */
  blocker: Blocker;
  /** The node's leaving service, the evictions of these pods by UID, or CONTINUE. */
  on: "service" | readonly string[] | "hook";
  /** From first sight. It stands still in a pause, and an extension adds to it. */
  atMost?: number;
  /** When the wait is known to have begun, where that was before first sight. */
  since?: number;
  /** `atMost` is a fact of the outside world, which no pause or extension changes. */
  fixed?: boolean;
  /** How much is still to be done. Each time that this falls, `atMost` starts again. */
  left?: number;
  /** When the latest step was taken. One that `left` has missed starts `atMost` again too. */
  steppedAt?: number;
  /** Is done once `atMost` has passed, or for a hold on the hook, the deadline. */
  onExpiry?: Action;
  /** It lasts past a pod's latest start, unless the pod is forced. */
  firm?: boolean;
  /** It ends in time for a pod to have its whole grace period, however long that is. */
  yieldsToGrace?: boolean;
}

/** A change that a stage wants. It runs beside the drain, and again for as long as the stage keeps asking. */
export interface Action {
  /** As in "draining without ...", should it be refused or keep failing. */
  what: string;
  /** Tells it from others with the same `what`. */
  key?: string;
  run(job: Job): unknown;
  once?: boolean;
  /** It does no more than warn of this, so `plan` can too. */
  says?: string;
  /** Stands while the action is asked for, unless the drain has to do without it. */
  meanwhile?: Hold;
  /** The pods, by UID, whose leaving it begins. Like an eviction, it waits for a fresh look at the controls. */
  takes?: readonly string[];
  /** It waits until the evictions of these pods have been accepted. */
  after?: readonly string[];
}

/** A node that is being drained, or in `plan` might be, with no way to change it. */
export interface Scene extends Reader, Viewpoint {
  now: number;
  work: Work;
  terms: Terms;
  machine(): Promise<Machine | undefined>;
  /** The Node is deleted, but its machine, and perhaps its pods, still run. */
  orphaned: boolean;
  /** The cordon and the marks are not on the node, but may yet be. */
  cordonPending: boolean;
  /** Another invocation had begun this drain. */
  resumed: boolean;
  pause?: Pause;
  record: Readonly<Partial<WorkRecord>>;
  /** The pods that are still to be evicted, now or later, and have not been asked to go. */
  toEvict: readonly PodView[];
  /** Those of them that would go at this moment if no hold were added. */
  imminent: readonly PodView[];
  /** Those, and the ones that would have gone already but for a hold. */
  next: readonly PodView[];
  /** The pods that do not hold the node, once no other is left. */
  staying?: readonly PodView[];
  /** What the last pass waited for. */
  waitingFor: readonly Blocker[];
  judge(pod: PodView): Verdict;
  slotOf(pod: PodView): Slot;
  reads: Reads;
  workloads: Workloads;
}

/** What the engine tells a stage besides, when it is that stage's turn. */
export interface Cue extends Scene {
  /**
   * For every read. While one is slow or failing it gives `undefined`, holds the drain for two minutes at most or as
   * `hold` says, and none of the stage's actions run. One that is denied costs only a warning.
   */
  optional<T>(what: string, reading: Promise<T>, hold?: Partial<Hold>): Promise<T | undefined>;
  /** Whether an earlier stage holds the pod, or did until its time ran out. */
  isHeld(pod: PodView): boolean;
  wasHeld(pod: PodView): boolean;
  isHookHeld: boolean;
  isOver(hold: Hold): boolean;
  /** Whether the drain has had to do without the action of that name. */
  doesWithout(what: string): boolean;
}

export interface Decision {
  holds?: Hold[];
  actions?: Action[];
  /** When to decide again, though nothing that was read changes. */
  wakeAt?: number;
}

export interface Stage<Facts = unknown> {
  /** Writes nothing. `undefined` means that the stage has no part in this pass. */
  read(cue: Cue): Promise<Facts | undefined>;
  /** Pure. */
  decide(cue: Cue, facts: Facts): Decision;
}

export const uidsOf = (pods: readonly PodView[]): string[] => pods.map(({ uid }) => uid);

/** The pods that go in this pass unless a firm hold keeps them, as their latest start has come. */
export const dueIn = ({ imminent, now, slotOf }: Scene): PodView[] =>
  imminent.filter((pod) => now >= slotOf(pod).startAt);

/** Something to say in the log, once. */
export const warning = (message: string): Action => ({
  what: message,
  says: message,
  once: true,
  run: ({ log }) => log.warn(message),
});

/** An action that these must wait for. */
export const first = (on: Hold["on"], action: Action, time?: Partial<Hold>): Action => ({
  ...action,
  meanwhile: { blocker: { kind: "preparing", subject: action.what }, on, ...time },
});
