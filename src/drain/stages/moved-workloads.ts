import { iso, MINUTE, SECOND, within } from "../../base/clock.ts";
import { mapLimited } from "../../base/collections.ts";
import { messageOf } from "../../base/errors.ts";
import type { NodeView } from "../../kubernetes/nodes.ts";
import { workloadOf } from "../../kubernetes/workloads.ts";
import type { PodView } from "../../model/pod.ts";
import { nameOf } from "../../model/pod.ts";
import { markOutdated, stopRollOut } from "../../rollout/stop.ts";
import { marksOf } from "../../state/marks.ts";
import type { Job, Wait } from "../../worker/job.ts";
import { wait } from "../../worker/job.ts";

const REFRESH_READ_MS = 3 * SECOND;
/** How long a workload that cannot be read holds up the evictions. */
const INSIST_MS = 30 * SECOND;

/** During an instance refresh, sees that what a drain moved is Ready again before the next batch may begin. */
export class MovedWorkloads {
  private readonly refreshId: Promise<string | undefined>;
  private prepared = false;
  private insistUntil: number | undefined;
  private stallCheckAt = 0;
  private nextLook: Wait | undefined;
  private readonly recovered = new Set<string>();
  private readonly job: Job;

  constructor(job: Job) {
    this.job = job;
    this.refreshId = job.work === "spot" ? Promise.resolve(undefined) : this.readRefresh();
  }

  /** Notes how many replicas are Ready, before anything is evicted. */
  async prepare(node: NodeView, toEvict: readonly PodView[]): Promise<void> {
    const { rt, lock, group } = this.job;
    if (this.prepared || lock.noted.moved) return;
    const marked = marksOf(node).avoid?.refresh;
    const refresh = (await within(rt.clock, REFRESH_READ_MS, this.refreshId)) ?? marked;
    if (refresh) {
      // The event that announced the refresh may have been lost, and the sweep may be a minute away.
      if (!marked) await markOutdated(rt, group).catch((error: unknown) => this.job.log.warn(messageOf(error)));
      const workloads = toEvict.filter((pod) => pod.ready).flatMap((pod) => workloadOf(pod) ?? []);
      const distinct = new Map(workloads.map((workload) => [`${workload.kind} ${nameOf(workload)}`, workload]));
      this.insistUntil ??= rt.clock.now() + INSIST_MS;
      const doWithout = (error: unknown): undefined => {
        if (rt.clock.now() < (this.insistUntil ?? 0)) throw error;
        this.job.log.warn(`Not waiting for a moved workload to be Ready again: ${messageOf(error)}`);
      };
      const moved = await mapLimited([...distinct.values()], 10, async (workload) => ({
        ...workload,
        ready: (await rt.cluster.workloads.replicas(workload).catch(doWithout))?.ready ?? 0,
      }));
      await lock.store({ refresh, moved });
    }
    this.prepared = true;
  }

  /** Call once the node is empty. Stops the roll-out if they have had their time. */
  async pending(): Promise<Wait | undefined> {
    const { rt, lock, times, group } = this.job;
    const now = rt.clock.now();
    if (!lock.noted.moved) return undefined;
    if (!lock.noted.emptiedAt) lock.note({ emptiedAt: iso(now) });
    const emptiedAt = Date.parse(lock.noted.emptiedAt ?? "");
    const giveUpAt = Math.min(emptiedAt + rt.settings.readyTimeout, times.deadline);
    if (now < (this.nextLook?.wakeAt ?? 0)) return this.nextLook;

    const lagging = await this.firstLagging(this.recovered);
    // Once the refresh is over there is no next batch to protect.
    if (!lagging || !(await rt.cloud.refreshes.running(group.name))) return undefined;
    if (now >= giveUpAt) {
      await this.stop(lagging);
      return undefined;
    }
    const pause = Math.min(10 * SECOND, Math.max(SECOND / 2, (now - emptiedAt) / 5));
    this.nextLook = wait(`moved pods to be Ready again: ${lagging}`, Math.min(giveUpAt, now + pause));
    return this.nextLook;
  }

  /** Call while a budget blocks the drain. If moved pods never get Ready, it never lets the node get empty. */
  async stopIfStalled(): Promise<void> {
    const { rt, lock } = this.job;
    const now = rt.clock.now();
    const stalled = now >= Date.parse(lock.noted.blockerSince ?? "") + rt.settings.readyTimeout;
    if (!stalled || !lock.noted.moved?.length || now < this.stallCheckAt) return;
    this.stallCheckAt = now + MINUTE;
    const lagging = await this.firstLagging(new Set()).catch(() => undefined);
    if (lagging) await this.stop(lagging);
  }

  private async stop(lagging: string): Promise<void> {
    await stopRollOut(this.job, `${lagging} after its pods were moved`);
    this.job.lock.note({ moved: [] });
  }

  private async firstLagging(recovered: Set<string>): Promise<string | undefined> {
    const { rt, lock } = this.job;
    for (const before of lock.noted.moved ?? []) {
      const name = `${before.kind} ${nameOf(before)}`;
      const now = recovered.has(name) || before.ready === 0 ? undefined : await rt.cluster.workloads.replicas(before);
      const needed = Math.min(before.ready, now?.wanted ?? 0);
      if (now && now.ready < needed) return `${name} has ${now.ready} of ${needed} replicas Ready`;
      recovered.add(name);
    }
    return undefined;
  }

  private async readRefresh(): Promise<string | undefined> {
    try {
      return await this.job.rt.cloud.refreshes.running(this.job.group.name);
    } catch (error) {
      if (!this.job.scope.closed) this.job.log.warn(`Could not tell whether a refresh is running: ${messageOf(error)}`);
      return undefined;
    }
  }
}
