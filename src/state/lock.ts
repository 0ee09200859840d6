import { SECOND, within } from "../base/clock.ts";
import type { Scope } from "../base/scope.ts";
import { isHeld, type LeaseView } from "../model/lease.ts";
import { isRefusal } from "../model/refusal.ts";
import type { Work } from "../model/work.ts";
import { changeLease, dropLease, type LeaseChange, type Leases } from "./leases.ts";
import { type WorkRecord, workRecordOf } from "./work-record.ts";

const DURATION_MS = 28 * SECOND;
const RENEW_MS = 10 * SECOND;
const SOON_MS = 2 * SECOND;
const STORE_MS = 5 * SECOND;
/** Two sweeps fall into this, so a hook with a short timeout sees no gap between invocations. */
export const HAND_OVER_MS = 130 * SECOND;
/** Less than the time between two sweeps, so that even a function with a short timeout leaves no gap. */
const WORTH_TAKING_MS = 30 * SECOND;

/** The holder has missed a renewal, and is probably dead. */
export const isOverdue = (lease: LeaseView, now: number): boolean => now - lease.renewedAt > RENEW_MS + SOON_MS;

/** Whether an invocation that lives until `myEnd` may have the lock. */
export function isAvailable(lease: LeaseView, now: number, myEnd: number): boolean {
  const holderEnd = Date.parse(workRecordOf(lease)?.holderUntil ?? "");
  return !isHeld(lease, now) || (holderEnd - now < HAND_OVER_MS && myEnd - holderEnd > WORTH_TAKING_MS);
}

/** One instance's Lease. It keeps invocations from doubling work and carries their record; safety does not rest on it. */
export class Lock {
  /** Another invocation has taken it. */
  lost = false;
  /** When the Lease was first read, whoever held it. */
  answeredAt: number | undefined;
  /** Why the last renewal failed. */
  failure: unknown;
  /** Kept here too while the Lease cannot be had. */
  private record: Partial<WorkRecord> = {};
  private lease: LeaseView | undefined;
  private writing: Promise<void> = Promise.resolve();
  private changed = false;
  private readonly renewals: Scope;

  constructor(
    private readonly leases: Leases,
    private readonly name: string,
    private readonly holder: string,
    private readonly owner: Scope,
  ) {
    this.renewals = owner.child();
  }

  get acquired(): boolean {
    return this.lease !== undefined;
  }

  /** When the cluster last confirmed that we hold it. */
  get renewedAt(): number | undefined {
    return this.lease?.renewedAt;
  }

  get held(): boolean {
    return !this.lost && !!this.lease && isHeld(this.lease, this.owner.clock.now());
  }

  get noted(): Readonly<Partial<WorkRecord>> {
    return this.record;
  }

  /** Returns the Lease that is in the way, if one is. `recordFor` is handed what an earlier holder left. */
  async acquire(
    mayTake: (lease: LeaseView) => boolean,
    recordFor: (earlier: WorkRecord | undefined) => Promise<WorkRecord>,
  ): Promise<LeaseView | undefined> {
    const { changed, lease } = await changeLease(this.leases, this.name, async (seen) => {
      this.answeredAt ??= this.owner.clock.now();
      if (seen && seen.holder !== this.holder && !mayTake(seen)) return undefined;
      Object.assign(this.record, await recordFor(seen && workRecordOf(seen)));
      this.owner.assertOpen();
      return this.content(this.holder);
    });
    if (!changed) return lease;
    this.lease = lease;
    void this.keepRenewing();
    return undefined;
  }

  /** Is stored within a few seconds, or else with the next renewal. */
  note(fields: Partial<WorkRecord>, how?: "no hurry"): void {
    Object.assign(this.record, fields);
    if (how) return;
    this.changed = true;
    this.renewals.wake();
  }

  /** Is stored when this returns, unless the Lease is refused or slow. */
  async store(fields: Partial<WorkRecord>): Promise<void> {
    this.note(fields);
    await within(this.owner.clock, STORE_MS, this.renew(this.holder)).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
    });
    if (this.lost) throw new Error("Another invocation has taken over");
  }

  /** Frees the lock and keeps the record. */
  async handOver(): Promise<void> {
    this.renewals.close();
    await this.renew(undefined);
  }

  /** Whoever has ended the wait removes its Lease whoever holds it, since a launch may be waiting on it. */
  async remove(ended?: Work): Promise<void> {
    this.renewals.close();
    await this.writing;
    if (!ended && (!this.lease || this.lost)) return;
    const isOurs = (seen: LeaseView): boolean => {
      const { work, since } = workRecordOf(seen) ?? {};
      return seen === this.lease || (!!ended && work === ended && (!this.lease || since === this.record.since));
    };
    await dropLease(this.leases, this.name, isOurs, this.lost ? undefined : this.lease);
  }

  private content(holder: string | undefined): LeaseChange {
    const renewedAt = this.owner.clock.now();
    return { kind: "instance", holder, renewedAt, durationMs: DURATION_MS, record: JSON.stringify(this.record) };
  }

  private renew(holder: string | undefined): Promise<void> {
    const renewal = this.writing.then(async () => {
      if (!this.lease || this.lost) return;
      this.changed = false;
      // Our own write may have gone through with its answer lost, or someone has deleted the Lease.
      const ifOurs = (seen?: LeaseView): LeaseChange =>
        (seen ? seen === this.lease || seen.holder === this.holder : holder) ? this.content(holder) : undefined;
      const { changed, lease } = await changeLease(this.leases, this.name, ifOurs, this.lease);
      if (changed) this.lease = lease;
      this.lost = !changed;
      if (this.lost) this.owner.wake();
    });
    this.writing = renewal.catch(() => {});
    return renewal;
  }

  private async keepRenewing(): Promise<void> {
    const { clock } = this.owner;
    for (let triedAt = clock.now(); !this.renewals.closed && !this.lost; ) {
      const dueAt = triedAt + (this.failure || this.changed ? SOON_MS : RENEW_MS);
      if (clock.now() < dueAt) {
        await this.renewals.waitUntil(dueAt);
        continue;
      }
      const wasHeld = this.held;
      triedAt = clock.now();
      this.failure = await this.renew(this.holder).catch((error: unknown) => error);
      if (this.held !== wasHeld) this.owner.wake();
    }
  }
}
