import { iso, SECOND } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Group } from "../model/group.ts";
import { isInService } from "../model/instance-state.ts";
import type { NodeView } from "../model/node.ts";
import { isActive, legOf, type Refresh } from "../model/refresh.ts";
import { storedWork } from "../model/work.ts";
import { type GroupRecord, readGroupRecord } from "../state/group-record.ts";
import { marksOf, setProtected } from "../state/marks.ts";
import { type Job, type Wait, wait } from "../worker/job.ts";
import { Reads } from "../worker/reads.ts";
import { isBetweenBatches } from "./batches.ts";
import { watchCanaries } from "./canary.ts";
import { EarlierBatch } from "./earlier-batch.ts";
import { kubeletTrouble, type Trouble } from "./new-nodes.ts";
import { Aim, isOfOneTemplate, isSameVersion } from "./outdated.ts";
import { halt, stopLeg } from "./stop.ts";

const CANARY_LOOK_MS = 5 * SECOND;

/** The group has its capacity without the instances that are launching. */
const isSpare = ({ instances, desiredCapacity }: Group): boolean =>
  instances.filter(isInService).reduce((sum, { weight = 1 }) => sum + weight, 0) >= desiredCapacity;

/** What an instance refresh adds to a launch's gate. Not knowing about it never costs capacity. */
export class RefreshLaunch {
  private readonly earlierBatch: EarlierBatch;
  private readonly reads: Reads;
  /** The refresh that was under way when this launch was first seen. */
  private readonly refresh: Promise<Refresh | undefined>;
  private canaries: { verdict: Trouble | "stopped" | undefined; until: number } | undefined;
  private protectionSettled = false;
  private tooNew: string | undefined;

  constructor(private readonly job: Job) {
    this.earlierBatch = new EarlierBatch(job);
    this.reads = new Reads(job.scope.child(), job.answers);
    // A scale-out is spared the call: in a crowd, each one counts.
    this.refresh = isBetweenBatches(job.group)
      ? Promise.resolve(undefined)
      : job.cloud.refreshes.latest(job.group.name).then(
          (refresh) => (refresh && isActive(refresh) ? refresh : undefined),
          () => undefined,
        );
  }

  /**
   * A sweep may have missed the soak's last minute, so the batch that follows it looks at the canaries once more.
   * True if they have failed and this launch is one instance more than the group needs.
   */
  async followsFailedCanary(): Promise<boolean> {
    const refresh = await this.refresh;
    const stopped = (await this.lookAtCanaries()) === "stopped";
    return !!refresh && stopped && !this.isApartFrom(refresh) && this.isSurplus(refresh).catch(() => false);
  }

  /** Why this launch should be abandoned, if it should: in service, it would cost an old node for a version that has failed. */
  async whyUnwanted(node: NodeView): Promise<string | undefined> {
    const { clock, cloud, cluster, group, log, scope } = this.job;
    const refresh = await this.refresh;
    if (!refresh || refresh.rollback || this.isApartFrom(refresh)) return undefined;
    try {
      const tooNew = await this.stopForKubelet(refresh, node);
      const stop = (await this.record())?.stoppedRefresh;
      const reason = tooNew ?? (stop?.id === refresh.id && stop.blamed && "the batch before it has failed");
      if (!reason || !(await this.isSurplus(refresh))) return undefined;
      const surplusAt = clock.now();
      // The stop is recorded before it is made, and a refresh that still runs would only launch another.
      const leg = legOf(await cloud.refreshes.latest(group.name, SECOND / 4));
      if (leg?.id === refresh.id && !leg.back) await halt(this.job, group.name, leg);
      if (clock.now() > surplusAt + SECOND / 10 && !(await this.isSurplus(refresh))) return undefined;
      // A node takes pods while its launch is held, and those that serve are worth more. So this is looked at last.
      const pods = await cluster.pods.on(node.name);
      const serves = pods.some(({ ready, owner }) => ready && owner?.kind !== "DaemonSet" && owner?.kind !== "Node");
      return serves ? undefined : reason;
    } catch (error) {
      return void (scope.closed || log.warn(`Could not tell whether the roll-out has failed: ${messageOf(error)}`));
    }
  }

  /** Whether the group can do without this instance now, and the refresh brought it. One from the warm pool may be older. */
  private async isSurplus(refresh: Refresh): Promise<boolean> {
    const { cloud, instanceId } = this.job;
    const group = await cloud.groups.named(this.job.group.name);
    const instance = group?.instances.find(({ id }) => id === instanceId);
    const source =
      group && instance && isSpare(group) && (await Aim.ofRefresh(cloud, group, refresh)).sourceOf(instance);
    if (!source) return false;
    // The group's own version may have been mended since the stop.
    const stops = (await this.record())?.stoppedVersions ?? [];
    const blamed = stops.filter((each) => each.refresh === refresh.id && isOfOneTemplate(each.template, source));
    return blamed.length === 0 || blamed.some(({ template }) => isSameVersion(template, source));
  }

  /** A sweep can hold a whole batch of launches. */
  private record(): Promise<GroupRecord | undefined> {
    const { cluster, group } = this.job;
    return this.reads.common(`record ${group.name}`, SECOND / 4, () => readGroupRecord(cluster.leases, group.name));
  }

  /** An old instance that is only coming back with a new root volume is none of the refresh's launches. */
  private isApartFrom(refresh: Refresh | undefined): boolean {
    const { origin, tracker } = this.job;
    const drain = tracker.latest && marksOf(tracker.latest).leaving?.work;
    return !refresh?.inPlace && (origin === "AutoScalingGroup" || !!storedWork(drain).reboots);
  }

  private async stopForKubelet(refresh: Refresh, node: NodeView): Promise<string | undefined> {
    const { cloud, group, instanceId } = this.job;
    const instance = group.instances.find(({ id }) => id === instanceId);
    const trouble = instance && !this.tooNew && (await kubeletTrouble(this.job, instance, node));
    const source = trouble && (await Aim.ofRefresh(cloud, group, refresh)).sourceOf(instance);
    if (!source) return this.tooNew;
    const { id, autoRollback, startedAt: since } = refresh;
    await stopLeg(this.job, group, { id, back: false, autoRollback, since }, { ...trouble, blames: [source], node });
    this.tooNew = trouble.reason;
    return this.tooNew;
  }

  /** For a node that is Ready: what it must still wait for. */
  async pending(node: NodeView): Promise<Wait | undefined> {
    await this.protect(node);
    const earlier = await this.earlierBatch.pending();
    const trouble = earlier ? undefined : await this.lookAtCanaries();
    if (!trouble || trouble === "stopped") return earlier;
    return wait({ kind: "canary", subject: trouble.instance.id, detail: trouble.reason }, this.canaries?.until);
  }

  /** The node is empty until its batch's pods arrive, so cluster-autoscaler would take it for unneeded. */
  private async protect(node: NodeView): Promise<void> {
    const { clock, cloud, cluster, group, tracker, scope, log } = this.job;
    if (this.protectionSettled || !(await this.refresh)) return;
    try {
      if (legOf(await cloud.refreshes.latest(group.name, SECOND)))
        await tracker.edit(cluster.nodes, node, setProtected(iso(clock.now())), () => this.job.confirm());
      this.protectionSettled = true;
    } catch (error) {
      if (!scope.closed) log.warn(`Could not protect the node from scale-down: ${messageOf(error)}`);
    }
  }

  private async lookAtCanaries(): Promise<Trouble | "stopped" | undefined> {
    const { clock, group, log, cloud } = this.job;
    const refresh = await this.refresh;
    if (!refresh || clock.now() < (this.canaries?.until ?? 0)) return this.canaries?.verdict;
    const look = async () => {
      const current = this.canaries ? await cloud.refreshes.latest(group.name) : refresh;
      return current && watchCanaries(this.job, group, current);
    };
    const verdict = await look().catch(
      (error: unknown) => void log.warn(`Could not look at the canaries: ${messageOf(error)}`),
    );
    const open = verdict && verdict !== "stopped";
    const until = open ? Math.min(verdict.failsAt, clock.now() + CANARY_LOOK_MS) : Number.POSITIVE_INFINITY;
    this.canaries = { verdict, until };
    return verdict;
  }
}
