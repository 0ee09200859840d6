import { iso, MINUTE, SECOND, within } from "../base/clock.ts";
import { messageOf, unlessRefused } from "../base/errors.ts";
import { formatDuration } from "../config/duration.ts";
import type { Live } from "../model/cluster.ts";
import { outlivesDeadline } from "../model/group.ts";
import type { LeaseView } from "../model/lease.ts";
import { isRefusal } from "../model/refusal.ts";
import { isInterruption, WORK } from "../model/work.ts";
import { halfTime } from "../policy/timetable.ts";
import { CONTROLS_LEASE, controlsIn, NO_CONTROLS } from "../state/controls.ts";
import { isClusterGone } from "./cluster-fate.ts";
import { type Complete, hasFailed, type Needs, type Next, type Wait, wait } from "./job.ts";
import { released } from "./release.ts";

/** How long an invocation that cannot read the controls holds back, in case there is a pause among them. */
const STEP_PATIENCE_MS = 8 * SECOND;
const LAST_LOOK_MS = 3 * SECOND;
const HEARD_WITHIN_MS = 4 * SECOND;
/** The deadline runs on from a `resume`, whether or not a watch tells of it. */
const PAUSE_LOOK_MS = 45 * SECOND;
/** What a drain has once the cluster is back, so that its pods are told to stop and have time to. */
const AFTER_OUTAGE_MS = 2 * MINUTE;
/** A few reads that fail are no outage. */
const NO_OUTAGE_MS = 15 * SECOND;
const OUTAGE_STEP_MS = 10 * SECOND;
const OVERTIME_MS = 30 * SECOND;
const MOST_OVERTIMES = 3;
/** Some sweep would have ended the drain by then, but for an outage. */
const LONG_OVERDUE_MS = 5 * MINUTE;

const unknown = (why: string): Wait =>
  wait({ kind: "error", detail: `Whether it is paused or extended is not known: ${why}` });

/** Keeps a wait's times in step with `pause`, `extend` and `release`, and wakes the work when they change. */
export class ControlWatch {
  private live: Live<LeaseView> | undefined;
  private firstRead: Promise<void> | undefined;
  /** Why they have never been read. Afterwards, the last that was known stands. */
  private unread: string | undefined;
  private refused = false;
  private answersSince: number | undefined;
  /** When a look past the deadline first got no answer. */
  private unansweredAt = 0;
  /** When the deadline came with the cluster away, until it answers again. */
  private awayAt: number | undefined;
  private readonly overtimes = { used: 0, most: 1 };
  private ending: Complete | undefined;
  private readonly startedAt: number;

  constructor(
    private readonly job: Needs<"cloud" | "cluster" | "times" | "lock" | "tracker" | "postEvent" | "confirm">,
  ) {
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
      const { clock, times } = this.job;
      while (!changes.closed) {
        await changes.waitUntil(clock.now() + PAUSE_LOOK_MS);
        if (changes.closed) return;
        await this.take(times.steering.pause ? live.reload(clock.now() - PAUSE_LOOK_MS + SECOND) : live.read());
      }
    };
    void this.firstRead.then(follow);
  }

  /** Why the wait is over, if a person has ended it. */
  get released(): string | undefined {
    const { release } = this.job.times.steering;
    return release && `released by ${release.by}`;
  }

  /** A watch can fall silent, so what cannot be undone rests on a read. False if a drain should try again. */
  async catchUp(): Promise<boolean> {
    const { clock, work } = this.job;
    const since = clock.now() - HEARD_WITHIN_MS;
    // A drain has waited for them already. A warm-up has not, and deletes pods at its end.
    if (this.isDrain ? !this.unread : WORK[work].hurried) await this.readSince(since);
    return !this.isDrain || !!this.unread || this.hasAnsweredSince(since);
  }

  /** What comes in place of the task's next step, if anything does. */
  async beforeStep(): Promise<Next | undefined> {
    const { clock, cluster, lock, times } = this.job;
    if (this.unread && this.firstRead) await within(clock, LAST_LOOK_MS, this.firstRead);
    // From half time on, holds and budgets give way by the deadline.
    const isLate = clock.now() >= halfTime({ since: times.windowStart, deadline: times.deadline });
    if (isLate) await this.catchUp();
    if (this.released) return this.verdict(this.released);
    if (this.isDrain && lock.acquired && this.startedAt > times.deadline + LONG_OVERDUE_MS)
      times.heldUntil = clock.now() + AFTER_OUTAGE_MS;
    if (this.awayAt) await this.waitOutOutage(this.awayAt);
    this.report();
    if (!this.isDrain || !this.unread) return undefined;
    if (this.answersSince === undefined) {
      // Time in which the whole cluster was away does not count, or its return would find the drain under way.
      await cluster.peers.someSchedulableNodes().catch(unlessRefused);
      this.answersSince = clock.now();
      if (this.answersSince > this.startedAt + STEP_PATIENCE_MS) await this.readSince(this.answersSince);
      return this.beforeStep();
    }
    if (clock.now() >= this.answersSince + STEP_PATIENCE_MS) return undefined;
    return unknown(this.unread);
  }

  /** What comes in place of the verdict at the deadline, which must not rest on a watch alone. */
  async beforeGivingUp(waiting: Wait): Promise<Next | undefined> {
    const { clock, times, log } = this.job;
    this.start();
    await this.readSince(times.deadline);
    if (this.released) return this.verdict(this.released);
    if (clock.now() < times.deadline) return waiting;
    if (clock.now() >= times.limit || isInterruption(this.job.work)) return undefined;
    if (!this.isDrain) {
      // A launch that cannot be judged goes on, but not for one read that fails.
      if (clock.now() >= Math.max(times.deadline, this.startedAt) + OVERTIME_MS) return undefined;
      return hasFailed(waiting) ? waiting : this.hasAnsweredSince(times.deadline) ? undefined : unknown("no answer");
    }
    if (this.hasAnsweredSince(times.deadline)) return this.overtime(waiting);
    if (this.unansweredAt < times.deadline) this.unansweredAt = clock.now();
    if (clock.now() < this.unansweredAt + NO_OUTAGE_MS) return unknown("no answer");
    if (await isClusterGone(this.job)) return undefined;
    // The drain may be paused or extended, and its pods could not be told to stop.
    log.warn(
      `The cluster does not answer, so the hook stays open past its deadline, until ${iso(times.limit)} at most`,
    );
    this.awayAt = clock.now();
    times.heldUntil = this.awayAt + AFTER_OUTAGE_MS;
    return waiting;
  }

  /** The deadline moves in steps, as each is written to the node, and that write wakes the drain. */
  private async waitOutOutage(awayAt: number): Promise<void> {
    const { clock, times } = this.job;
    // A watch that has lived through it lists nothing by itself.
    await this.readSince(awayAt);
    if (this.hasAnsweredSince(awayAt)) this.awayAt = undefined;
    const until = clock.now() + AFTER_OUTAGE_MS;
    if (!this.awayAt || times.heldUntil < until - OUTAGE_STEP_MS) times.heldUntil = until;
  }

  /** A crash or a failed call can leave pods unwarned at the deadline. They get one more chance to be told, and to stop. */
  private overtime(waiting: Wait): Wait | undefined {
    const { clock, times, settings, group, work } = this.job;
    const isLate = this.startedAt > times.deadline && waiting.blockers.some(({ pod }) => pod);
    const failing = hasFailed(waiting) || waiting.blockers.some(({ kind }) => kind === "no-answer");
    const spared = settings.onDrainTimeout !== "force" && outlivesDeadline(group, work);
    const unwarned = (waiting.unsignalled || isLate) && !spared;
    // A cluster that fails now and then gets several tries.
    if (failing) this.overtimes.most = MOST_OVERTIMES;
    if (!(failing || unwarned) || this.overtimes.used >= this.overtimes.most) return undefined;
    this.overtimes.used++;
    times.heldUntil = times.overtimeUntil = clock.now() + OVERTIME_MS;
    return { ...waiting, wakeAt: clock.now() };
  }

  /** The cluster has answered this invocation neither by the deadline nor at once, so it has been away. */
  private get isFirstAnswerLate(): boolean {
    const { clock, lock, times } = this.job;
    return (lock.answeredAt ?? clock.now()) > Math.max(times.deadline + NO_OUTAGE_MS, this.startedAt + LAST_LOOK_MS);
  }

  /** Spot waits for nobody, and a launch that cannot be judged goes on, which costs nothing. */
  private get isDrain(): boolean {
    return WORK[this.job.work].on === "terminate";
  }

  private async readSince(time: number): Promise<void> {
    if (this.live && this.live.listedAt() < time)
      await within(this.job.clock, LAST_LOOK_MS, this.take(this.live.reload()));
  }

  /** A refusal is an answer too. */
  private hasAnsweredSince(time: number): boolean {
    return this.refused || (this.live?.listedAt() ?? 0) >= time;
  }

  /** The pods get their time once, however often the hook's completion fails. */
  private async verdict(reason: string): Promise<Complete> {
    this.ending ??= await released(this.job, reason);
    return this.ending;
  }

  private async take(reading: Promise<LeaseView[]>): Promise<void> {
    const { clock, times, scope, log } = this.job;
    try {
      const controls = controlsIn(await reading);
      const changed = JSON.stringify(controls) !== JSON.stringify(times.controls ?? NO_CONTROLS);
      times.controls = controls;
      const isBack = this.unread && this.isFirstAnswerLate;
      if (isBack && this.isDrain) times.heldUntil = clock.now() + AFTER_OUTAGE_MS;
      this.unread = undefined;
      this.refused = false;
      if (changed) scope.wake();
    } catch (error) {
      this.refused = isRefusal(error);
      if (!this.unread || scope.closed) return;
      this.unread = this.refused ? undefined : messageOf(error);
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
