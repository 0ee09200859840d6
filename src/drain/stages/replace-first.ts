import { backoff, MINUTE, SECOND } from "../../base/clock.ts";
import { getOrAdd, mapLimited } from "../../base/collections.ts";
import { hasStatus, messageOf } from "../../base/errors.ts";
import type { Blocker } from "../../model/blocker.ts";
import { ANNOTATIONS, hasEnded, nameOf, type PodView } from "../../model/pod.ts";
import type { DeploymentView } from "../../model/workload.ts";
import { warningAbout } from "../../policy/annotations.ts";
import { familyOf } from "../../policy/replicas.ts";
import {
  deploymentNameOf,
  lonePods,
  type Replacement,
  replaceFirstVerdict,
  restartAt,
} from "../../policy/single-replica.ts";
import { halfTime } from "../../policy/timetable.ts";
import type { Needs } from "../../worker/job.ts";
import type { Reader } from "../../worker/runtime.ts";
import type { Kept, Pass, Stage, StageRun } from "../stage.ts";
import { exclusiveClaim, Successors } from "../successors.ts";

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

/** The drain and `plan` both ask this. */
export async function judgeReplacement(
  { cluster, settings }: Pick<Reader, "cluster" | "settings">,
  pod: PodView,
  warn: (warning: string) => void,
): Promise<Replacement | undefined> {
  const deployments = await cluster.workloads.deploymentsIn(pod.namespace);
  const own = deployments === "forbidden" ? undefined : deployments.find(({ name }) => name === deploymentNameOf(pod));
  // The template's is on the pod too, and is reported there.
  const wishes = own?.wishes.filter((wish) => wish !== pod.annotations[ANNOTATIONS.replaceFirst]) ?? [];
  for (const warning of wishes.flatMap((wish) => warningAbout(familyOf(pod), ANNOTATIONS.replaceFirst, wish)))
    warn(warning);
  const verdict = replaceFirstVerdict(pod, deployments, settings.keepServing === "all");
  const claim = verdict?.deployment && (await exclusiveClaim(cluster, pod));
  return claim ? { obstacle: `only one node can mount its volume claim ${claim}` } : verdict;
}

interface Candidate {
  /** Why it is not evicted. Missing while its restart is still to come, or once it is given up. */
  blocker?: Blocker;
  restarted?: DeploymentView;
  lookAt: number;
  looks: number;
}

class ReplaceFirst implements StageRun {
  private readonly candidates = new Map<string, Candidate>();
  private readonly successors: Successors;

  constructor(private readonly job: Needs<"cloud" | "cluster" | "confirm" | "lock">) {
    this.successors = new Successors(job);
  }

  async keeps(pass: Pass, kept: Kept): Promise<Kept> {
    const { clock } = this.job;
    // A pod that is not Ready serves nobody, so there is no downtime to avoid.
    const lone = lonePods(pass.pods.filter((pod) => !pod.graceEndsAt && !hasEnded(pod)));
    const pods = lone.filter(
      (pod) => pod.ready && pass.toEvict.includes(pod) && !pass.isGoing(pod) && clock.now() < pass.slotOf(pod).startAt,
    );
    const mine = new Map<string, Blocker>();
    await mapLimited(pods, 10, async (pod) => {
      const candidate = getOrAdd(this.candidates, pod.uid, (): Candidate => ({ lookAt: 0, looks: 0 }));
      if (clock.now() >= candidate.lookAt && !kept.has(pod.uid)) {
        candidate.lookAt = clock.now() + backoff(++candidate.looks, SECOND, 30 * SECOND);
        // A failure, say of an admission webhook, keeps back that pod alone.
        await (candidate.restarted
          ? this.follow(pod, candidate.restarted, candidate)
          : this.consider(pod, candidate, pass)
        ).catch((error: unknown) => {
          if (!candidate.restarted) candidate.blocker = { kind: "restart-failed", detail: messageOf(error) };
        });
      }
      pass.wakeAt(candidate.lookAt);
      if (candidate.blocker) mine.set(pod.uid, candidate.blocker);
    });
    return mine;
  }

  private async consider(pod: PodView, candidate: Candidate, pass: Pass): Promise<void> {
    const { cluster, clock, confirm, log } = this.job;
    const { deployment, obstacle } =
      (await judgeReplacement(this.job, pod, (warning) => candidate.looks === 1 && log.warn(warning))) ?? {};
    if (!deployment) return this.giveUp(pod, candidate, obstacle);
    const at = pass.terms.urgent ? 0 : restartAt(pass.judge(pod), deployment, pass.slotOf(pod));
    if (clock.now() < at) {
      // The timetable can move, as other nodes leave.
      Object.assign(candidate, {
        blocker: undefined,
        lookAt: Math.min(at, Math.max(clock.now() + MINUTE, halfTime(pass.terms))),
      });
      return;
    }
    const hopeless = deployment.optedIn ? undefined : await this.successors.whyNone(familyOf(pod));
    if (hopeless) return this.giveUp(pod, candidate, hopeless);
    await confirm();
    try {
      await cluster.workloads.restart(deployment, pod);
    } catch (error) {
      if (!hasStatus(error, 400, 403, 404, 409, 422)) throw error;
      return this.giveUp(pod, candidate, messageOf(error));
    }
    Object.assign(candidate, {
      restarted: deployment,
      looks: 1,
      lookAt: clock.now() + 2 * SECOND,
      blocker: { kind: "replace-first", subject: deployment.name },
    });
    log.info(`Restarted Deployment ${nameOf(deployment)}, so that its new pod comes first`);
  }

  /** An operator that owns the Deployment may take the restart back, and then no new pod comes. */
  private async follow(pod: PodView, restarted: DeploymentView, candidate: Candidate): Promise<void> {
    const current = await this.job.cluster.workloads.deployment(restarted);
    const undone = current && current.replacesPod !== pod.uid ? "its restart was reverted" : current?.cannotSurge;
    const obstacle = undone ?? (restarted.optedIn ? undefined : await this.successors.whyNone(familyOf(pod)));
    if (obstacle) this.giveUp(pod, candidate, obstacle);
  }

  private giveUp(pod: PodView, candidate: Candidate, obstacle: string | undefined): void {
    if (obstacle) this.job.log.warn(`Pod ${nameOf(pod)} is evicted without being replaced first: ${obstacle}`);
    Object.assign(candidate, { blocker: undefined, lookAt: Number.POSITIVE_INFINITY });
  }
}
