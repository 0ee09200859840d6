import { backoff, SECOND, wholeSecond, within } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { describeBlockers } from "../model/blocker.ts";
import type { Group } from "../model/group.ts";
import type { Machine } from "../model/machine.ts";
import { type Hookless, isHookless, isInterruption, SPOT_WARNING_MS, WORK } from "../model/work.ts";
import { LAST_CALL_MS } from "../policy/timetable.ts";
import { HAND_OVER_MS, isOverdue, Lock } from "../state/lock.ts";
import { interruptionOf, marksOf } from "../state/marks.ts";
import { sawPods, updateTally, withBlockers } from "../state/tally.ts";
import type { Action } from "./action.ts";
import { BlockerReport } from "./blocker-report.ts";
import { reportCompletion, reportSpotDrain } from "./completion-report.ts";
import { ControlWatch } from "./control-watch.ts";
import { type Complete, hasFailed, type Job, type Next, type Task, type Wait, wait } from "./job.ts";
import { LockTaker } from "./lock-taker.ts";
import { NodeTracker } from "./node-tracker.ts";
import type { Answer, Runtime } from "./runtime.ts";
import { recordFinished } from "./wait-record.ts";
import { WaitTimes } from "./wait-times.ts";

export interface Assignment {
  group: Group;
  instanceId: string;
  action?: Action;
  /** What is to be done where there is no action. Default: a Spot drain. */
  hookless?: Hookless;
  eventTime?: number;
  origin?: string;
  /** An EC2 read that is already under way. */
  machine?: Promise<Machine | undefined>;
  /** A Spot warning is not on the node, so whoever holds the lock cannot know of it, and is not waited for. */
  alone?: boolean;
  /** Each sweep looks at a Spot node again until it is gone, though its drain may be over. */
  revisit?: boolean;
  cordonDone?(): void;
}

/** Without the cluster there is no lock, so a worker makes way once the next sweep has surely started its own. */
export const STAY_WITHOUT_CLUSTER_MS = 75 * SECOND;

type Ending = Pick<Answer, "outcome" | "reason" | "result">;

/** Sees one instance's wait through: holds the lock, keeps the hook alive, steps the task, and completes. */
export async function work(rt: Runtime, assignment: Assignment, taskFor: (job: Job) => Task): Promise<Answer> {
  const basics = jobFor(rt, assignment);
  const controls = new ControlWatch(basics);
  const job = { ...basics, hearControls: () => controls.catchUp() };
  const answer = await new Worker(job, taskFor(job), controls, assignment).run();
  // Spot takes the machine even where someone else has ended its hook, and the next sweep may come too late.
  const { group, instanceId, action } = assignment;
  const interruptAt = job.tracker.latest && interruptionOf(job.tracker.latest, rt.clock.now());
  if (action && answer.outcome === "ended" && interruptAt && rt.clock.now() < interruptAt)
    await work(rt, { group, instanceId, eventTime: interruptAt - SPOT_WARNING_MS, revisit: true }, taskFor);
  return answer;
}

const failure = (error: unknown): Wait => wait({ kind: "error", detail: messageOf(error) });

function jobFor(rt: Runtime, assignment: Assignment): Omit<Job, "hearControls"> {
  const { group, instanceId, action, hookless = "spot", eventTime, origin, cordonDone = () => {} } = assignment;
  const work = action?.work ?? hookless;
  const scope = rt.scope.child();
  const tracker = new NodeTracker(rt, instanceId, scope);
  const lock = new Lock(rt.cluster.leases, instanceId, rt.newHolderName(), scope);
  return {
    ...{ ...rt, instanceId, group, work, origin, scope, tracker, lock, cordonDone },
    times: new WaitTimes(rt, { group, instanceId, work, eventTime, globalTimeout: action?.globalTimeout }),
    log: rt.log.with(() => ({
      instanceId,
      group: group.name,
      node: tracker.latest?.name ?? lock.noted.node ?? null,
      work,
    })),
    async confirm(how) {
      if (how) await action?.endIfSuperseded(how);
      await action?.confirm(how);
      if (scope.closed || lock.lost) throw new Error("This invocation no longer works on the instance");
    },
  };
}

class Worker {
  private lookingAhead: Promise<void> | undefined;
  private readonly report: BlockerReport;
  private readonly taker: LockTaker;

  constructor(
    private readonly job: Job,
    private readonly task: Task,
    private readonly controls: ControlWatch,
    private readonly assignment: Assignment,
  ) {
    this.report = new BlockerReport(job);
    this.taker = new LockTaker(job);
  }

  async run(): Promise<Answer> {
    const { clock, endsAt, scope, lock, instanceId, group, tracker } = this.job;
    const { action, machine } = this.assignment;
    void action?.keepAlive(scope, this.job.log);
    void tracker.readMachine(machine);
    let ending: Ending;
    try {
      const outOfTime: Ending = {
        outcome: "handed-over",
        reason: "this invocation is out of time; the sweep carries on",
      };
      ending = (await within(clock, endsAt - clock.now(), this.loop())) ?? outOfTime;
    } finally {
      scope.close();
      this.job.cordonDone();
    }

    const { log } = this.job;
    if (ending.outcome !== "completed") log.info(`Stopped (${ending.outcome}): ${ending.reason}`);
    const inCharge = (lock.acquired || this.taker.doingWithout) && !lock.lost;
    // A wait that someone else has ended is logged by whoever removes its Lease.
    const finished = ending.outcome === "ended" ? inCharge : !["busy", "handed-over"].includes(ending.outcome);
    if (finished && !(this.assignment.revisit && !sawPods(lock.noted.tally))) await recordFinished(this.job, ending);
    // Whatever fails here, the sweep mends.
    if (ending.outcome === "handed-over") await Promise.allSettled([lock.handOver(), action?.beat()]);
    else {
      const removal = lock.remove(ending.outcome === "completed" ? this.job.work : undefined);
      await Promise.allSettled([removal, inCharge && this.task.tidy?.()]);
    }
    return { ...ending, instanceId, group: group.name, node: tracker.latest?.name };
  }

  private async loop(): Promise<Ending | undefined> {
    const { clock, endsAt, scope, lock, times } = this.job;
    const startedAt = clock.now();
    await times.estimate();
    for (let failures = 0; !scope.closed; ) {
      const isLast = clock.now() >= times.deadline;
      await this.assignment.action?.endIfSuperseded(isLast ? "afresh" : undefined);
      if (this.assignment.action?.ended)
        return {
          outcome: "ended",
          reason: this.controls.released ?? "the lifecycle action was ended by someone else, or timed out",
        };
      if (lock.lost) return { outcome: "busy", reason: "another invocation has taken over" };
      let next: Next;
      try {
        const stepped = await this.step(failures > 0);
        if ("outcome" in stepped) return stepped;
        next = stepped;
      } catch (error) {
        next = failure(error);
      }
      lock.lost ||= this.isSuperseded();
      if (scope.closed || lock.lost || this.assignment.action?.ended) continue;
      // The step may have moved the deadline, by resuming an earlier invocation's.
      if (next.kind === "wait" && isLast && clock.now() >= times.deadline) next = await this.atDeadline(next);
      if (next.kind === "complete") {
        try {
          // Reads that get no answer can outlast the wait, and the next wait has the same address.
          if (isLast) await this.assignment.action?.endIfSuperseded("afresh");
          if (this.mayBeOverruled()) await within(clock, SECOND, lock.store({})).catch(() => {});
          if (lock.lost || this.assignment.action?.ended) continue;
          return await this.complete(next);
        } catch (error) {
          next = failure(error);
        }
      }

      const failed = hasFailed(next);
      failures = failed ? failures + 1 : 0;
      const { blockers } = next;
      updateTally(lock, (tally) => withBlockers(tally, blockers, clock.now()));
      const reportAt = await this.report.waiting(next);
      const now = clock.now();
      const leavesAt = this.leavesAt(startedAt, failed);
      if (now >= leavesAt) {
        return { outcome: "handed-over", reason: `the sweep carries on: ${describeBlockers(next.blockers)}` };
      }
      const deadline = isLast ? Number.POSITIVE_INFINITY : times.deadline;
      const pause = failed ? backoff(failures, SECOND / 4, 5 * SECOND) : next.calmMs;
      if (pause) await this.pause(Math.min(deadline, now + pause));
      const lockAt = this.taker.retryAt > now ? this.taker.retryAt : endsAt;
      const wakeAt = Math.min(next.wakeAt ?? endsAt, reportAt, lockAt, leavesAt, times.deadline, endsAt);
      if (!failed) await scope.waitUntil(wakeAt);
    }
    return undefined;
  }

  private async atDeadline(waiting: Wait): Promise<Next> {
    const { clock, times } = this.job;
    const instead = await this.controls.beforeGivingUp(waiting);
    if (instead) return instead;
    // To give up stops a roll-out, and a wait that someone else has ended has not failed.
    const { action } = this.assignment;
    if (action) await within(clock, SECOND / 2, action.beat()).catch(() => {});
    if (action?.ended) return waiting;
    const verdict = await this.task.timeUp(describeBlockers(waiting.blockers), hasFailed(waiting));
    // A verdict takes calls, during which a pause or an extension can come.
    if (clock.now() < times.deadline) return waiting;
    return verdict.kind === "wait" ? this.atDeadline(verdict) : verdict;
  }

  /** An invocation that has just taken over may have made a last call, or be moving pods. Only a renewal tells. */
  private mayBeOverruled(): boolean {
    const { clock, endsAt, times, work } = this.job;
    const matters = !!WORK[work].tentative || clock.now() >= times.deadline - LAST_CALL_MS;
    return matters && endsAt - clock.now() < HAND_OVER_MS;
  }

  /** The drain that takes over from work without a hook may be done, and its Lease gone, before a renewal would tell. */
  private isSuperseded(): boolean {
    const { work, times, tracker } = this.job;
    const leaving = tracker.latest && marksOf(tracker.latest).leaving;
    if (!leaving || leaving.work === work || !isHookless(work) || isInterruption(work)) return false;
    return Date.parse(leaving.since) >= wholeSecond(times.since);
  }

  /** Unlike a wait, not cut short by changes: a busy cluster must not turn a failure into a tight loop. */
  private async pause(until: number): Promise<void> {
    const pause = this.job.scope.child();
    await pause.waitUntil(until);
    pause.close();
  }

  private async step(afterFailure: boolean): Promise<Next | Ending> {
    const { clock, lock, work, times } = this.job;
    const decided = await this.task.shortcut?.();
    if (decided) return decided;
    if (!lock.acquired && !this.taker.doingWithout) {
      await this.job.confirm();
      this.controls.start();
      this.lookingAhead ??= this.task.lookAhead?.().catch(() => {});
    }
    // Once the cluster is back, all who waited for it ask for the lock before they go on.
    const holder = this.assignment.alone ? undefined : await this.taker.take(afterFailure ? "afresh" : undefined);
    if (holder) {
      this.job.cordonDone();
      // A Spot instance has no time to wait for a sweep, should the holder die.
      const standBy = (isInterruption(work) || isOverdue(holder, clock.now())) && clock.now() < times.deadline;
      // The holder's every eviction wakes this one too.
      const next = { ...wait({ kind: "other-invocation" }, clock.now() + 2 * SECOND), calmMs: SECOND / 2 };
      return standBy ? next : { outcome: "busy", reason: describeBlockers(next.blockers) };
    }
    await this.lookingAhead;
    return (await this.controls.beforeStep()) ?? this.task.step();
  }

  /** Every sweep joins work that has no lock, so each makes way for the next. None could know of a Spot warning. */
  private leavesAt(startedAt: number, failed: boolean): number {
    const { lock, work } = this.job;
    const unlocked = this.taker.doingWithout && this.assignment.eventTime === undefined;
    if (isInterruption(work) || !(failed || unlocked)) return Number.POSITIVE_INFINITY;
    return (lock.renewedAt ?? startedAt) + STAY_WITHOUT_CLUSTER_MS;
  }

  private async complete(verdict: Complete): Promise<Ending> {
    const { action } = this.assignment;
    const { reason, result } = verdict;
    if (this.job.scope.closed) throw new Error("This invocation is out of time");
    if (!action) await reportSpotDrain(this.job, verdict);
    if (!action) return { outcome: verdict.unsignalled ? "failed" : "drained", reason };
    if (!(await action.complete(result)))
      return { outcome: "ended", reason: this.controls.released ?? "the lifecycle action had ended already" };
    await reportCompletion(this.job, verdict);
    return { outcome: "completed", result, reason };
  }
}
