import { iso, SECOND } from "../base/clock.ts";
import { isGrowing } from "../model/instance-state.ts";
import type { NodeView } from "../model/node.ts";
import type { PodView } from "../model/pod.ts";
import { isInterruption, WORK } from "../model/work.ts";
import {
  beginDrain,
  cordon,
  cordonAndBegin,
  type Edit,
  interruptionOf,
  type Leaving,
  marksOf,
} from "../state/marks.ts";
import type { Needs } from "../worker/job.ts";
import { MAX_PATIENCE_MS, NodeWrite } from "./node-write.ts";
import type { Scene } from "./stage.ts";

/** The scheduler can still bind a pod this long after the cordon. */
const SETTLE_MS = SECOND;
const MIN_PATIENCE_MS = 3 * SECOND;

/** Keeps the node cordoned for as long as it is drained, and records on it how far the drain has come. */
export class Cordon {
  private cordonedAt: number | undefined;
  /** The view of the node that was last found to carry all our marks. */
  private marked: NodeView | undefined;
  private known: Set<string> | undefined;
  /** As it was last put on the node. */
  private deadline: number | undefined;
  private foundUncordoned = false;
  private readonly cordoning: NodeWrite;
  private readonly beginning: NodeWrite;

  constructor(
    private readonly job: Needs<"cluster" | "times" | "tracker" | "lock" | "confirm" | "postEvent" | "cordonDone">,
  ) {
    this.cordoning = new NodeWrite(job, "a cordon and marks on the node");
    this.beginning = new NodeWrite(job, "the mark that its drain has begun");
  }

  get settledAt(): number {
    return (this.cordonedAt ?? 0) + SETTLE_MS;
  }

  /** When a write that was given up is tried again. */
  get retryTimes(): number[] {
    return [this.cordoning.retryAt, this.beginning.retryAt];
  }

  get pending(): boolean {
    return this.cordoning.pending;
  }

  /**
   * A pod that lands here may be the only sign that someone has lifted the cordon, as a watch can fall silent. A cordon
   * that was lost on its way is then tried again at once, or the pod would soon pass for one that ignores it.
   */
  mayBeLifted(pods: readonly PodView[]): boolean {
    const { known } = this;
    if (known && pods.every(({ uid }) => known.has(uid))) return false;
    this.known = new Set(pods.map(({ uid }) => uid));
    if (known && this.cordoning.pending) this.cordoning.retryAt = 0;
    return known !== undefined;
  }

  /** The node comes back uncordoned if the cluster will not have it otherwise. */
  async ensure(seen: NodeView, orphaned: boolean): Promise<NodeView> {
    const { clock, times, log, postEvent } = this.job;
    const moved = this.deadline !== times.deadline;
    if (seen === this.marked && !moved) return seen;
    const again = this.cordonedAt !== undefined;
    if (!again) await this.resumeFromMarks(seen);
    this.foundUncordoned ||= !seen.cordoned;
    const mark = this.mayStayInService(seen) ? cordon : cordonAndBegin;
    const edit: Edit = (current) => mark(this.leavingFor(current, again, moved))(current);
    // If our marks are gone, that may be because the instance is back in service.
    const node = orphaned
      ? seen
      : await this.cordoning.apply(seen, edit, this.patienceFor(seen), again ? "afresh" : undefined);
    if (again ? !seen.cordoned && node.cordoned : node.cordoned || orphaned) {
      this.cordonedAt = clock.now();
      const resumed = !this.foundUncordoned && marksOf(seen).leaving?.since === iso(times.since);
      const note = `${resumed ? "Carrying on with the drain" : "Cordoned, to be drained"}, until ${iso(times.deadline)} at most`;
      log.info(note, { deadline: iso(times.deadline) });
      if (!resumed) postEvent(node, { type: "Normal", reason: "Cordoned", note });
    }
    this.deadline = times.deadline;
    this.job.cordonDone();
    return node;
  }

  /** Takes the node out of service, and notes whether it has volumes to wait for. */
  async begin({ node, orphaned, toEvict }: Scene): Promise<NodeView> {
    const { begun, volumes = false } = marksOf(node).leaving ?? {};
    const involved = volumes || node.attachedVolumes > 0 || toEvict.some((pod) => pod.claims.length > 0);
    const current = orphaned || !node.cordoned || (node === this.marked && begun && volumes === involved);
    const edited = current ? node : await this.beginning.apply(node, beginDrain(involved), this.patienceFor(node));
    this.marked = edited.cordoned && this.retryTimes.every((time) => time <= this.job.clock.now()) ? edited : undefined;
    return edited;
  }

  /** Usually nothing can keep the node in service, and the write that cordons it can say that it has left. */
  private mayStayInService({ ownSteps }: NodeView): boolean {
    const { settings, times, group, work } = this.job;
    const limited = settings.maxConcurrentDrains || settings.maxGroupDrains;
    return !!(isGrowing(group) || limited || ownSteps?.length || times.steering.pause || WORK[work].tentative);
  }

  /** A hook that has joined a Spot drain writes the marks, and two workers without a lock must not fight over them. */
  private leavingFor(
    node: NodeView,
    again: boolean,
    moved: boolean,
  ): Pick<Leaving, "work" | "since" | "deadline" | "interruptAt"> {
    const { work, times } = this.job;
    const stored = node.marks && (again || isInterruption(work)) ? marksOf(node).leaving : undefined;
    const unwarned = isInterruption(work) && !(Date.parse(stored?.interruptAt ?? "") >= times.deadline);
    return {
      work: stored?.work ?? work,
      since: stored?.since ?? iso(times.since),
      ...(moved && WORK[work].timeout && { deadline: iso(times.deadline) }),
      ...(unwarned && { interruptAt: iso(times.deadline) }),
    };
  }

  /** Without the Lease's record, the node tells when the drain began, so that the deadline does not restart. */
  private async resumeFromMarks(node: NodeView): Promise<void> {
    const { lock, times, group } = this.job;
    const { leaving } = marksOf(node);
    if (lock.acquired || !leaving || Date.parse(leaving.since) >= times.since) return;
    const { work, since } = leaving;
    const began = iso(Math.min(times.began, Date.parse(since)));
    await times.resume({ ...times.stored, v: 2, group: group.name, work, since, began, holderUntil: since });
  }

  /** On Spot only the cordon is worth a wait. */
  private patienceFor(node: NodeView): number {
    const { clock, work, times } = this.job;
    const interruptAt = isInterruption(work) ? times.deadline : interruptionOf(node, clock.now());
    if (interruptAt !== undefined && node.cordoned) return MIN_PATIENCE_MS;
    const left = Math.min(times.deadline, interruptAt ?? times.deadline) - clock.now();
    return Math.max(MIN_PATIENCE_MS, Math.min(MAX_PATIENCE_MS, left / 3));
  }
}
