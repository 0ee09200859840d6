import { MINUTE, SECOND } from "../base/clock.ts";
import type { Live } from "../model/cluster.ts";
import { hooklessWorkFor, workFor } from "../model/instance-state.ts";
import { isHeld, type LeaseView } from "../model/lease.ts";
import { beganUnder, type Leg, legOf } from "../model/refresh.ts";
import { storedWork } from "../model/work.ts";
import { leavingSiblings } from "../policy/crowd.ts";
import { parseMarks } from "../state/marks.ts";
import { type WorkRecord, workRecordOf } from "../state/work-record.ts";
import { hasTerminateHook } from "../worker/action.ts";
import { type Job, type Wait, wait } from "../worker/job.ts";

/** By then a sweep has begun a drain whose event was lost. */
const BEGUN_WITHIN_MS = 90 * SECOND;
const LOOK_EVERY_MS = 2 * SECOND;

type Drain = { lease: LeaseView; record: WorkRecord };

/**
 * A refresh may not wait for the terminate hook. While a launch is held, it cannot begin a batch before the last has
 * proved sound.
 */
export class EarlierBatch {
  private readonly locks: Live<LeaseView>;
  /** Instances that were leaving when the launch began, and whose drain has not been seen yet. */
  private unseen: string[];

  constructor(private readonly job: Job) {
    this.locks = job.cluster.leases.followKind("instance", job.scope);
    this.unseen = leavingSiblings(job).map(({ id }) => id);
  }

  async pending(): Promise<Wait | undefined> {
    const { clock } = this.job;
    let drains = await this.drainsAmong(await this.locks.read());
    if (drains.length === 0 && this.unseen.length === 0) return undefined;
    const known = drains.some(({ record }) => record.refresh);
    // A drain that has stopped the refresh says so on its Lease. Auto Scaling's own rollback may take a minute to show.
    const settled = known && !drains.some(({ record }) => record.stopped);
    const leg = await this.readLeg(settled ? MINUTE : undefined);
    if (!known && !leg) return undefined;
    if (drains.length === 0) {
      await this.forgetThoseDone();
      // A drain takes its Lease before it begins, so one that has begun and has no Lease now is over.
      drains = await this.drainsAmong(await this.locks.reload());
    }
    // A drain of the way out may be waiting for the very nodes that the rollback replaces.
    if (leg?.back)
      drains = drains.filter(({ record }) =>
        record.refresh ? record.back : beganUnder(leg, Date.parse(record.began)),
      );
    this.outlast(drains.map(({ record }) => record));
    const id = drains[0]?.lease.name ?? this.unseen[0];
    const pause = drains.length > 0 ? MINUTE : LOOK_EVERY_MS;
    return id ? wait({ kind: "earlier-batch", subject: id }, clock.now() + pause) : undefined;
  }

  /** A drain has longer than a gate. Letting go first would start a batch each READY_TIMEOUT, however it ends. */
  private outlast(drains: WorkRecord[]): void {
    const { times, lock } = this.job;
    const earlier = drains.filter(({ since }) => Date.parse(since) < times.since + BEGUN_WITHIN_MS);
    times.heldUntil = Math.max(0, ...earlier.map(({ deadline }) => Date.parse(deadline) + MINUTE));
    if (times.stored.deadline !== lock.noted.deadline) lock.note(times.stored);
  }

  private async drainsAmong(leases: LeaseView[]): Promise<Drain[]> {
    const { clock, group } = this.job;
    const drains = leases.flatMap((lease): Drain[] => {
      const record = workRecordOf(lease);
      if (record?.group !== group.name || !(record.refresh || storedWork(record.work).inBatch)) return [];
      this.unseen = this.unseen.filter((id) => id !== lease.name);
      return !record.apart && clock.now() < Date.parse(record.deadline) + MINUTE ? [{ lease, record }] : [];
    });
    const unheld = drains.filter(({ lease }) => !isHeld(lease, clock.now()));
    const over = await this.thoseOver(unheld.map(({ lease }) => lease.name));
    return drains.filter(({ lease }) => !over.includes(lease.name));
  }

  /** A Lease that nobody holds may be that of a drain which ended and could not delete it. */
  private async thoseOver(ids: string[]): Promise<string[]> {
    const { cloud, group } = this.job;
    const members = ids.length > 0 ? await cloud.groups.members(ids).catch(() => undefined) : undefined;
    const leaving = members?.filter((each) => workFor(each, "terminate") ?? hooklessWorkFor(group, each));
    return leaving ? ids.filter((id) => !leaving.some((each) => each.id === id)) : [];
  }

  /** Not knowing must not cost capacity. */
  private readLeg(maxAgeMs?: number): Promise<Leg | undefined> {
    return this.job.cloud.refreshes.latest(this.job.group.name, maxAgeMs).then(legOf, () => undefined);
  }

  private async forgetThoseDone(): Promise<void> {
    const { clock, cluster, cloud, group, times } = this.job;
    const ours = await hasTerminateHook(this.job, group);
    if (!ours || clock.now() > times.began + BEGUN_WITHIN_MS) this.unseen = [];
    if (this.unseen.length === 0) return;
    const [marks, members] = await Promise.all([cluster.nodes.allMarks(), cloud.groups.members(this.unseen)]);
    const begun = new Set(marks.map(parseMarks).map((each) => each?.leaving?.begun && each.instanceId));
    this.unseen = members.filter((member) => workFor(member, "terminate") && !begun.has(member.id)).map(({ id }) => id);
  }
}
