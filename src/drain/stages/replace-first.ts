import { backoff, MINUTE, SECOND } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { hasStatus } from "../../kubernetes/client.ts";
import type { DeploymentView } from "../../kubernetes/workloads.ts";
import type { PodView } from "../../model/pod.ts";
import { nameOf } from "../../model/pod.ts";
import { ANNOTATIONS, isTrue } from "../../policy/rules.ts";
import { deploymentNameOf, lonePods } from "../../policy/single-replica.ts";
import type { Job } from "../../worker/job.ts";

/** Whether a pod is the only replica of a Deployment that opted in, and what stands against replacing it first. */
export function replaceFirstVerdict(
  pod: PodView,
  deployments: DeploymentView[] | "forbidden",
): { deployment: DeploymentView; obstacle?: undefined } | { obstacle: string } | undefined {
  if (deployments === "forbidden") {
    return isTrue(pod.annotations[ANNOTATIONS.replaceFirst])
      ? { obstacle: "rbac-replace-first.yaml is not applied" }
      : undefined;
  }
  const deployment = deployments.find(({ name }) => name === deploymentNameOf(pod));
  if (!deployment?.optedIn || deployment.replicas !== 1) return undefined;
  const obstacle =
    deployment.cannotSurge ?? (pod.ignoresCordon ? "its new pod could land on the same node" : undefined);
  return obstacle ? { obstacle } : { deployment };
}

/** Has a Deployment replace its only pod by a rolling restart; the Deployment removes the old pod itself. */
export class ReplaceFirst {
  /** Why each such pod is not evicted, by UID. */
  readonly kept = new Map<string, string>();
  /** When to ask again about the pods whose restart failed. */
  retryAt = 0;
  private failures = 0;
  private readonly settled = new Set<string>();
  private readonly job: Job;

  constructor(job: Job) {
    this.job = job;
  }

  async start(toEvict: readonly PodView[]): Promise<void> {
    const fresh = toEvict.filter(({ uid }) => !this.settled.has(uid));
    if (fresh.length === 0) return;
    // A pod that is not Ready serves nobody, so there is no downtime to avoid.
    const candidates = lonePods(toEvict).filter((pod) => pod.ready && fresh.includes(pod));
    for (const pod of fresh) {
      if (candidates.includes(pod)) continue;
      this.settled.add(pod.uid);
      this.kept.delete(pod.uid);
    }
    const { clock } = this.job.rt;
    const toAsk = candidates.filter(({ uid }) => !this.kept.has(uid) || clock.now() >= this.retryAt);
    // A failure, say of an admission webhook, keeps back that pod alone, and only until it is due.
    const keep = (pod: PodView) => (error: unknown) =>
      this.kept.set(pod.uid, `could not be replaced first yet: ${messageOf(error)}`);
    await Promise.all(toAsk.map((pod) => this.consider(pod).catch(keep(pod))));
    if (toAsk.some(({ uid }) => !this.settled.has(uid)))
      this.retryAt = clock.now() + backoff(++this.failures, SECOND, MINUTE);
  }

  private async consider(pod: PodView): Promise<void> {
    const { workloads } = this.job.rt.cluster;
    const verdict = replaceFirstVerdict(pod, await workloads.deploymentsIn(pod.namespace));
    let obstacle = verdict?.obstacle;
    this.kept.delete(pod.uid);
    if (verdict && verdict.obstacle === undefined) {
      await this.job.confirm();
      try {
        await workloads.restart(verdict.deployment, pod);
        this.kept.set(pod.uid, `stays until Deployment ${verdict.deployment.name} has its replacement Ready`);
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
