import { MINUTE, SECOND } from "../base/clock.ts";
import { leavingSiblings } from "../drain/stages/siblings.ts";
import type { LeaseView } from "../kubernetes/leases.ts";
import type { Live } from "../kubernetes/live.ts";
import { parseMarks } from "../state/marks.ts";
import { type WorkRecord, workRecordOf } from "../state/work-record.ts";
import { ourHooks, workFor } from "../worker/action.ts";
import type { Job, Wait } from "../worker/job.ts";
import { wait } from "../worker/job.ts";

/** By then a sweep has begun a drain whose event was lost. */
const BEGUN_WITHIN_MS = 90 * SECOND;
const LOOK_EVERY_MS = 2 * SECOND;
const DRAINS = ["terminate", "pool"];

/**
 * A refresh may not wait for the terminate hook. While a launch is held, it cannot begin a batch before the last has
 * proved sound.
 */
export class EarlierBatch {
  private readonly locks: Live<LeaseView>;
  /** Instances that were leaving when the launch began, and whose drain has not been seen yet. */
  private unseen: string[];
  private readonly job: Job;

  constructor(job: Job) {
    this.job = job;
    this.locks = job.rt.cluster.leases.followKind("instance", job.scope);
    this.unseen = leavingSiblings(job).map(({ id }) => id);
  }

  async pending(): Promise<Wait | undefined> {
    const { clock } = this.job.rt;
    let drains = this.drainsAmong(await this.locks.read());
    const known = drains.some(([, record]) => record.refresh);
    if (!known && ((drains.length === 0 && this.unseen.length === 0) || !(await this.isRefreshing()))) return undefined;
    if (drains.length === 0) {
      await this.forgetThoseDone();
      // A drain takes its Lease before it begins, so one that has begun and has no Lease now is over.
      drains = this.drainsAmong(await this.locks.reload());
    }
    this.outlast(drains.map(([, record]) => record));
    const id = drains[0]?.[0] ?? this.unseen[0];
    const pause = drains.length > 0 ? MINUTE : LOOK_EVERY_MS;
    return id ? wait(`the drain of ${id}, from the refresh's previous batch`, clock.now() + pause) : undefined;
  }

  /** A drain has longer than a gate. Letting go first would start a batch each READY_TIMEOUT, however it ends. */
  private outlast(drains: WorkRecord[]): void {
    const { times, lock } = this.job;
    const earlier = drains.filter(({ since }) => Date.parse(since) < times.since + BEGUN_WITHIN_MS);
    times.heldUntil = Math.max(0, ...earlier.map(({ deadline }) => Date.parse(deadline) + MINUTE));
    if (times.stored.deadline !== lock.noted.deadline) lock.note(times.stored);
  }

  private drainsAmong(leases: LeaseView[]): Array<[instanceId: string, WorkRecord]> {
    const { rt, group } = this.job;
    return leases.flatMap((lease) => {
      const record = workRecordOf(lease);
      if (record?.group !== group.name || !(record.refresh || DRAINS.includes(record.work))) return [];
      this.unseen = this.unseen.filter((id) => id !== lease.name);
      return rt.clock.now() < Date.parse(record.deadline) + MINUTE ? [[lease.name, record]] : [];
    });
  }

  /** Not knowing must not cost capacity. */
  private isRefreshing(): Promise<boolean> {
    return this.job.rt.cloud.refreshes.running(this.job.group.name).then(Boolean, () => false);
  }

  private async forgetThoseDone(): Promise<void> {
    const { rt, group, times } = this.job;
    const ours = (await ourHooks(rt, group.name)).some(({ on }) => on === "terminate");
    if (!ours || rt.clock.now() > times.began + BEGUN_WITHIN_MS) this.unseen = [];
    if (this.unseen.length === 0) return;
    const [marks, members] = await Promise.all([rt.cluster.nodes.allMarks(), rt.cloud.groups.members(this.unseen)]);
    const begun = new Set(marks.map(parseMarks).map((each) => each?.leaving?.begun && each.instanceId));
    this.unseen = members.filter((member) => workFor(member, "terminate") && !begun.has(member.id)).map(({ id }) => id);
  }
}
