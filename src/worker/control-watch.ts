import { iso, MINUTE, SECOND, within } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { count } from "../base/text.ts";
import { formatDuration } from "../config/duration.ts";
import type { Live } from "../model/cluster.ts";
import type { LeaseView } from "../model/lease.ts";
import { isRefusal } from "../model/refusal.ts";
import { isInterruption, WORK } from "../model/work.ts";
import { CONTROLS_LEASE, controlsIn, NO_CONTROLS } from "../state/controls.ts";
import { type Complete, type Needs, type Next, proceed, type Task, type Wait, wait } from "./job.ts";

/** How long an invocation that cannot read the controls holds back, in case there is a pause among them. */
const STEP_PATIENCE_MS = 8 * SECOND;
const VERDICT_PATIENCE_MS = 20 * SECOND;
const LAST_LOOK_MS = 3 * SECOND;
/** Some sweep would have ended the drain by then, had a person not moved its deadline. */
const SURELY_MOVED_MS = 5 * MINUTE;

/** Keeps a wait's times in step with `pause`, `extend` and `release`, and wakes the work when they change. */
export class ControlWatch {
  private live: Live<LeaseView> | undefined;
  private firstRead: Promise<void> | undefined;
  /** Why they have never been read. Afterwards, the last that was known stands. */
  private unread: string | undefined;
  private readonly startedAt: number;

  constructor(private readonly job: Needs<"cluster" | "times" | "lock" | "tracker" | "postEvent">) {
    this.startedAt = job.clock.now();
    this.unread = isInterruption(job.work) ? undefined : "no answer yet";
  }

  start(): void {
    if (this.live || isInterruption(this.job.work)) return;
    const changes = this.job.scope.child();
    const live = this.job.cluster.leases.followNamed(CONTROLS_LEASE, changes);
    this.live = live;
    this.firstRead = this.take(live.read());
    const follow = async (): Promise<void> => {
      while (!changes.closed) {
        await changes.waitUntil(this.job.clock.now() + 15 * MINUTE);
        if (!changes.closed) await this.take(live.read());
      }
    };
    void this.firstRead.then(follow);
  }

  /** Why the wait is over, if a person has ended it. */
  get released(): string | undefined {
    const { release } = this.job.times.steering;
    return release && `released by ${release.by}`;
  }

  /** What comes in place of the task's next step, if anything does. */
  async beforeStep(task: Task): Promise<Next | undefined> {
    const { clock } = this.job;
    if (this.unread && this.firstRead) await within(clock, LAST_LOOK_MS, this.firstRead);
    if (this.released) return this.verdict(task, this.released);
    this.report();
    return this.doubtUntil(this.startedAt + STEP_PATIENCE_MS);
  }

  /** What comes in place of the verdict at the deadline, which must not rest on a watch alone. */
  async beforeGivingUp(task: Task, waiting: Wait): Promise<Next | undefined> {
    const { clock, times } = this.job;
    this.start();
    if (this.live && this.live.listedAt() < times.deadline)
      await within(clock, LAST_LOOK_MS, this.take(this.live.reload()));
    if (this.released) return this.verdict(task, this.released);
    if (clock.now() < times.deadline) return waiting;
    const moved = this.startedAt > times.deadline + SURELY_MOVED_MS;
    return this.doubtUntil(moved ? times.limit : Math.min(times.limit, this.startedAt + VERDICT_PATIENCE_MS));
  }

  private async verdict(task: Task, reason: string): Promise<Complete> {
    const pods = task.podsLeft && (await within(this.job.clock, SECOND, task.podsLeft()));
    return pods?.length
      ? { ...proceed(`${reason}, with ${count(pods.length, "pod")} left`), pods, forced: true }
      : proceed(reason);
  }

  private doubtUntil(time: number): Wait | undefined {
    // A launch that cannot be judged goes on, which costs nothing.
    if (!this.unread || this.job.clock.now() >= time || WORK[this.job.work].task !== "drain") return undefined;
    return wait({ kind: "error", detail: `Whether it is paused or extended is not known: ${this.unread}` });
  }

  private async take(reading: Promise<LeaseView[]>): Promise<void> {
    const { times, scope, log } = this.job;
    try {
      const controls = controlsIn(await reading);
      const changed = JSON.stringify(controls) !== JSON.stringify(times.controls ?? NO_CONTROLS);
      times.controls = controls;
      this.unread = undefined;
      if (changed) scope.wake();
    } catch (error) {
      if (!this.unread || scope.closed) return;
      this.unread = isRefusal(error) ? undefined : messageOf(error);
      if (!this.unread) log.warn(`Pause and extend have no effect, as they cannot be read: ${messageOf(error)}`);
    }
  }

  /** On the Lease, which tells the command that it has been heard, and in the log and as an Event. */
  private report(): void {
    const { times, lock, log, postEvent, tracker } = this.job;
    if (!times.controls) return;
    const { pause, extendedMs, orders } = times.steering;
    const now = { paused: !!pause, extendedMs };
    const { paused = false, extendedSeconds = 0 } = lock.noted;
    const known = { paused, extendedMs: extendedSeconds * SECOND };
    const say = (reason: string, what: string): void => {
      const note = `${what}, until ${iso(times.deadline)} at most`;
      log.info(note, { deadline: iso(times.deadline) });
      postEvent(tracker.latest, { type: "Normal", reason, note });
    };
    if (now.paused !== known.paused) say(pause ? "Paused" : "Resumed", pause ? `Paused by ${pause.by}` : "Resumed");
    if (now.extendedMs > known.extendedMs) {
      const by = orders.findLast(({ kind }) => kind === "extend")?.by;
      say("Extended", `Extended by ${formatDuration(now.extendedMs - known.extendedMs)} (${by})`);
    }
    const moved = WORK[this.job.work].task !== "gate" && lock.acquired && times.stored.deadline !== lock.noted.deadline;
    if (moved || now.paused !== known.paused || now.extendedMs !== known.extendedMs)
      lock.note({
        ...times.stored,
        paused: now.paused || undefined,
        extendedSeconds: extendedMs / SECOND || undefined,
      });
  }
}
