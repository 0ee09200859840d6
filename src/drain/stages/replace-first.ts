import { backoff, MINUTE, SECOND } from "../../base/clock.ts";
import { hasStatus, messageOf } from "../../base/errors.ts";
import type { Blocker } from "../../model/blocker.ts";
import { nameOf, type PodView } from "../../model/pod.ts";
import { lonePods, replaceFirstVerdict } from "../../policy/single-replica.ts";
import type { Needs } from "../../worker/job.ts";
import type { Kept, Pass, Stage, StageRun } from "../stage.ts";

/** Has a Deployment replace its only pod by a rolling restart; the Deployment removes the old pod itself. */
export const replaceFirst: Stage = {
  reads: "The Deployments",
  start: (job) => new ReplaceFirst(job),
  forecast: async ({ pods }) =>
    pods.flatMap(({ plan }) =>
      plan.action === "replace-first"
        ? { kind: "replace-first", reason: `the replacement of ${nameOf(plan)} to be Ready` }
        : [],
    ),
};

class ReplaceFirst implements StageRun {
  /** Why each such pod is not evicted, by UID. */
  private readonly kept = new Map<string, Blocker>();
  /** When to ask again about the pods whose restart failed. */
  private retryAt = 0;
  private failures = 0;
  private readonly settled = new Set<string>();

  constructor(private readonly job: Needs<"cluster" | "confirm">) {}

  async keeps({ toEvict, mayGoNow, wakeAt }: Pass, kept: Kept): Promise<Kept> {
    await this.restart(toEvict.filter((pod) => !kept.has(pod.uid) && mayGoNow(pod)));
    if (this.retryAt > this.job.clock.now()) wakeAt(this.retryAt);
    return this.kept;
  }

  private async restart(toEvict: readonly PodView[]): Promise<void> {
    const fresh = toEvict.filter(({ uid }) => !this.settled.has(uid));
    if (fresh.length === 0) return;
    // A pod that is not Ready serves nobody, so there is no downtime to avoid.
    const candidates = lonePods(toEvict).filter((pod) => pod.ready && fresh.includes(pod));
    for (const pod of fresh) {
      if (candidates.includes(pod)) continue;
      this.settled.add(pod.uid);
      this.kept.delete(pod.uid);
    }
    const { clock } = this.job;
    const toAsk = candidates.filter(({ uid }) => !this.kept.has(uid) || clock.now() >= this.retryAt);
    // A failure, say of an admission webhook, keeps back that pod alone, and only until it is due.
    const keep = (pod: PodView) => (error: unknown) =>
      this.kept.set(pod.uid, { kind: "restart-failed", detail: messageOf(error) });
    await Promise.all(toAsk.map((pod) => this.consider(pod).catch(keep(pod))));
    if (toAsk.some(({ uid }) => !this.settled.has(uid)))
      this.retryAt = clock.now() + backoff(++this.failures, SECOND, MINUTE);
  }

  private async consider(pod: PodView): Promise<void> {
    const { workloads } = this.job.cluster;
    const verdict = replaceFirstVerdict(pod, await workloads.deploymentsIn(pod.namespace));
    let obstacle = verdict?.obstacle;
    this.kept.delete(pod.uid);
    if (verdict && verdict.obstacle === undefined) {
      await this.job.confirm();
      try {
        await workloads.restart(verdict.deployment, pod);
        this.kept.set(pod.uid, { kind: "replace-first", subject: verdict.deployment.name });
        this.job.log.info(`Restarted Deployment ${nameOf(verdict.deployment)}, so that its new pod comes first`);
      } catch (error) {
        if (!hasStatus(error, 400, 403, 404, 409, 422)) throw error;
        obstacle = messageOf(error);
      }
    }
    if (obstacle) this.job.log.warn(`Pod ${nameOf(pod)} is evicted without being replaced first: ${obstacle}`);
    this.settled.add(pod.uid);
  }
}
