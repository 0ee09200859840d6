import { iso, SECOND } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { isInService } from "../model/instance-state.ts";
import type { NodeView } from "../model/node.ts";
import { legOf, type Refresh } from "../model/refresh.ts";
import { setProtected } from "../state/marks.ts";
import { type Job, type Wait, wait } from "../worker/job.ts";
import { isBetweenBatches } from "./batches.ts";
import { type Trouble, watchCanaries } from "./canary.ts";
import { EarlierBatch } from "./earlier-batch.ts";

const CANARY_LOOK_MS = 5 * SECOND;

/** What an instance refresh adds to a launch's gate. Not knowing about it never costs capacity. */
export class RefreshLaunch {
  private readonly earlierBatch: EarlierBatch;
  /** The refresh that was under way when this launch was first seen. */
  private readonly refresh: Promise<Refresh | undefined>;
  private canaries: { verdict: Trouble | "stopped" | undefined; until: number } | undefined;
  private protectionSettled = false;

  constructor(private readonly job: Job) {
    this.earlierBatch = new EarlierBatch(job);
    // A scale-out is spared the call: in a crowd, each one counts.
    this.refresh = isBetweenBatches(job.group)
      ? Promise.resolve(undefined)
      : job.cloud.refreshes.latest(job.group.name).then(
          (refresh) => legOf(refresh) && refresh,
          () => undefined,
        );
  }

  /**
   * A sweep may have missed the soak's last minute, so the batch that follows it looks at the canaries once more.
   * True if they have failed and this launch is one instance more than the group needs.
   */
  async followsFailedCanary(): Promise<boolean> {
    const { group } = this.job;
    const serving = group.instances.filter(isInService);
    const spare = serving.reduce((sum, { weight = 1 }) => sum + weight, 0) >= group.desiredCapacity;
    return (await this.lookAtCanaries()) === "stopped" && spare;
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
