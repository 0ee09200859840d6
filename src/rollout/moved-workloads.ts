import { iso, MINUTE, SECOND, within } from "../base/clock.ts";
import { mapLimited } from "../base/collections.ts";
import { messageOf } from "../base/errors.ts";
import type { NodeView } from "../model/node.ts";
import { nameOf, type PodView } from "../model/pod.ts";
import { isInterruption } from "../model/work.ts";
import { type Workload, workloadOf } from "../model/workload.ts";
import { marksOf } from "../state/marks.ts";
import { type Needs, type Wait, wait } from "../worker/job.ts";
import { markOutdated } from "./outdated.ts";
import { type Stopper, stopRollOut } from "./stop.ts";

const REFRESH_READ_MS = 3 * SECOND;
/** How long a workload that cannot be read holds up the evictions. */
const INSIST_MS = 30 * SECOND;

type Mover = Stopper & Needs<"times">;
type Lag = { subject: string; detail: string };

/** The workloads whose replicas are waited for, by name. */
export function workloadsOf(moving: readonly PodView[]): Map<string, Workload> {
  const workloads = moving.filter((pod) => pod.ready).flatMap((pod) => workloadOf(pod) ?? []);
  return new Map(workloads.map((workload) => [`${workload.kind} ${nameOf(workload)}`, workload]));
}

/** During an instance refresh, sees that what a drain moved is Ready again before the next batch may begin. */
export class MovedWorkloads {
  private readonly refreshId: Promise<string | undefined>;
  private prepared = false;
  private insistUntil: number | undefined;
  private stallCheckAt = 0;
  private nextLook: Wait | undefined;
  private readonly recovered = new Set<string>();

  constructor(private readonly job: Mover) {
    this.refreshId = isInterruption(job.work) ? Promise.resolve(undefined) : this.readRefresh();
  }

  /** Notes how many replicas are Ready, before anything is evicted. */
  async prepare(node: NodeView, toEvict: readonly PodView[]): Promise<void> {
    const { clock, cluster, lock, group } = this.job;
    if (this.prepared || lock.noted.moved) return;
    const marked = marksOf(node).avoid?.refresh;
    const refresh = (await within(clock, REFRESH_READ_MS, this.refreshId)) ?? marked;
    if (refresh) {
      // The event that announced the refresh may have been lost, and the sweep may be a minute away.
      if (!marked) await markOutdated(this.job, group).catch((error: unknown) => this.job.log.warn(messageOf(error)));
      this.insistUntil ??= clock.now() + INSIST_MS;
      const doWithout = (error: unknown): undefined => {
        if (clock.now() < (this.insistUntil ?? 0)) throw error;
        this.job.log.warn(`Not waiting for a moved workload to be Ready again: ${messageOf(error)}`);
      };
      const moved = await mapLimited([...workloadsOf(toEvict).values()], 10, async (workload) => ({
        ...workload,
        ready: (await cluster.workloads.replicas(workload).catch(doWithout))?.ready ?? 0,
      }));
      await lock.store({ refresh, moved });
    }
    this.prepared = true;
  }

  /** Call once the node is empty. Stops the roll-out if they have had their time. */
  async pending(): Promise<Wait | undefined> {
    const { clock, settings, cloud, lock, times, group } = this.job;
    const now = clock.now();
    if (!lock.noted.moved) return undefined;
    if (!lock.noted.emptiedAt) lock.note({ emptiedAt: iso(now) });
    const emptiedAt = Date.parse(lock.noted.emptiedAt ?? "");
    const giveUpAt = Math.min(emptiedAt + settings.readyTimeout, times.deadline);
    if (now < (this.nextLook?.wakeAt ?? 0)) return this.nextLook;

    const lagging = await this.firstLagging(this.recovered);
    // Once the refresh is over there is no next batch to protect.
    if (!lagging || !(await cloud.refreshes.running(group.name))) return undefined;
    if (now >= giveUpAt) {
      await this.stop(lagging);
      return undefined;
    }
    const pause = Math.min(10 * SECOND, Math.max(SECOND / 2, (now - emptiedAt) / 5));
    this.nextLook = wait({ kind: "moved-pods", ...lagging }, Math.min(giveUpAt, now + pause));
    return this.nextLook;
  }

  /** Call while a budget blocks the drain. If moved pods never get Ready, it never lets the node get empty. */
  async stopIfStalled(): Promise<void> {
    const { clock, settings, lock } = this.job;
    const now = clock.now();
    const stalled = now >= Date.parse(lock.noted.blockerSince ?? "") + settings.readyTimeout;
    if (!stalled || !lock.noted.moved?.length || now < this.stallCheckAt) return;
    this.stallCheckAt = now + MINUTE;
    const lagging = await this.firstLagging(new Set()).catch(() => undefined);
    if (lagging) await this.stop(lagging);
  }

  private async stop({ subject, detail }: Lag): Promise<void> {
    await stopRollOut(this.job, `${subject} ${detail} after its pods were moved`);
    this.job.lock.note({ moved: [] });
  }

  private async firstLagging(recovered: Set<string>): Promise<Lag | undefined> {
    const { cluster, lock } = this.job;
    for (const before of lock.noted.moved ?? []) {
      const name = `${before.kind} ${nameOf(before)}`;
      const now = recovered.has(name) || before.ready === 0 ? undefined : await cluster.workloads.replicas(before);
      const needed = Math.min(before.ready, now?.wanted ?? 0);
      if (now && now.ready < needed) return { subject: name, detail: `has ${now.ready} of ${needed} replicas Ready` };
      recovered.add(name);
    }
    return undefined;
  }

  private async readRefresh(): Promise<string | undefined> {
    try {
      return await this.job.cloud.refreshes.running(this.job.group.name);
    } catch (error) {
      if (!this.job.scope.closed) this.job.log.warn(`Could not tell whether a refresh is running: ${messageOf(error)}`);
      return undefined;
    }
  }
}
