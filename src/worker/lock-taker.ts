import { iso, SECOND, within } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { isHeld, type LeaseView } from "../model/lease.ts";
import { isRefusal } from "../model/refusal.ts";
import { isHookless, isInterruption, storedWork } from "../model/work.ts";
import { isAvailable } from "../state/lock.ts";
import { type WorkRecord, workRecordOf } from "../state/work-record.ts";
import type { Needs } from "./job.ts";
import { recordUnattended } from "./wait-record.ts";

/** A failure that passes within this is waited out. */
const PATIENCE_MS = 8 * SECOND;
const SPOT_PATIENCE_MS = 2 * SECOND;
const RETRY_MS = 15 * SECOND;

/** Gets the instance's lock, or lets the work go on without it and keeps trying meanwhile. */
export class LockTaker {
  /** When to call `take` again, so that it can try once more. */
  retryAt = 0;
  doingWithout = false;
  private missingSince: number | undefined;
  private attempt: Promise<void> | undefined;
  private inTheWay: LeaseView | undefined;
  private failure: unknown;

  constructor(private readonly job: Needs<"lock" | "times" | "endsAt" | "confirm">) {}

  /** Returns the Lease that is in the way, if one is. Throws while a failure may yet pass. */
  async take(how?: "afresh"): Promise<LeaseView | undefined> {
    const { clock, lock, log, work } = this.job;
    this.missingSince ??= clock.now();
    const patientUntil = this.missingSince + (isInterruption(work) ? SPOT_PATIENCE_MS : PATIENCE_MS);
    if (!lock.acquired && !this.attempt && !this.inTheWay && (how || clock.now() >= this.retryAt)) {
      this.attempt = this.tryOnce();
      await within(clock, this.doingWithout ? SECOND : Math.max(SECOND, patientUntil - clock.now()), this.attempt);
    }
    const { inTheWay } = this;
    if (inTheWay || lock.held) {
      this.inTheWay = this.missingSince = this.failure = undefined;
      this.doingWithout = false;
      return inTheWay;
    }
    if (this.doingWithout) return undefined;

    const failure = this.failure ?? lock.failure ?? new Error("The instance's Lease gets no answer");
    if (!isRefusal(failure) && clock.now() < patientUntil) throw failure;
    this.doingWithout = true;
    log.warn(`Going on without the lock, so other invocations may double this work: ${messageOf(failure)}`);
    return undefined;
  }

  private async tryOnce(): Promise<void> {
    const { clock, lock, scope, log } = this.job;
    let found: LeaseView | undefined;
    let ofEarlierWait = false;
    try {
      this.inTheWay = await lock.acquire(
        (lease) => {
          found = lease;
          return this.mayTake(lease);
        },
        async (earlier) => {
          const kept = earlier && (await this.keptOf(earlier));
          ofEarlierWait = !!earlier && !kept;
          // While the cluster was away our own wait may have ended, and the Lease is then the next one's.
          if (ofEarlierWait) await this.job.confirm("afresh");
          return this.recordWith(kept);
        },
      );
      if (!this.inTheWay && found && ofEarlierWait) recordUnattended(log, found);
      if (this.doingWithout) scope.wake();
    } catch (error) {
      this.failure = error;
      this.retryAt = clock.now() + RETRY_MS;
    }
    this.attempt = undefined;
  }

  private mayTake(lease: LeaseView): boolean {
    const { clock, endsAt, work } = this.job;
    const recorded = workRecordOf(lease)?.work;
    if (recorded === work) return isAvailable(lease, clock.now(), endsAt);
    // Our action is proved open, so a holder with other work is at a wait that is over, or at a drain that we join.
    // Work without an action could not keep the holder's hook alive or end it.
    return !isHookless(work) || !!storedWork(recorded).tentative || !isHeld(lease, clock.now());
  }

  /** What of the earlier record is about this wait too. A drain without a hook and its hook's drain move the same pods. */
  private async keptOf(earlier: WorkRecord): Promise<Partial<WorkRecord> | undefined> {
    const { work, times } = this.job;
    if (await times.resume(earlier)) return earlier;
    const both = [work, earlier.work];
    if (!both.some(isHookless) || both.some((each) => storedWork(each).task !== "drain")) return undefined;
    // Pods that came back get one more chance to move, as other nodes may have come since.
    return earlier.work === "deregistering" ? { ...earlier, returned: undefined } : { tally: earlier.tally };
  }

  private recordWith(kept: Partial<WorkRecord> | undefined): WorkRecord {
    const { endsAt, group, work, times } = this.job;
    return { v: 2, ...kept, group: group.name, work, ...times.stored, holderUntil: iso(endsAt) };
  }
}
