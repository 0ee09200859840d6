import { messageOf } from "../base/errors.ts";
import { PodPlanner } from "../drain/forecast.ts";
import { nameOf } from "../model/pod.ts";
import type { Complete, Job, Task } from "../worker/job.ts";
import { proceed } from "../worker/job.ts";

/** Logs what would be done and lets the instance go on. All of it is a shortcut, so not even a Lease is written. */
export class DryRun implements Task {
  readonly step = () => this.shortcut();
  readonly timeUp = () => this.shortcut();
  private readonly job: Job;

  constructor(job: Job) {
    this.job = job;
  }

  async shortcut(): Promise<Complete> {
    if (this.job.work === "launch") return proceed("dry run: would wait for the node to be Ready");
    try {
      return proceed(`dry run: ${await this.logPlan()}`);
    } catch (error) {
      this.job.log.warn(`Dry run: ${messageOf(error)}`);
      return proceed(`dry run: the cluster could not be asked: ${messageOf(error)}`);
    }
  }

  private async logPlan(): Promise<string> {
    const node = await this.job.tracker.find(true);
    if (!node) return "the instance has no node";
    const { plans } = await new PodPlanner(this.job.rt).plan(node);
    for (const plan of plans) {
      const { action, reason, step, budgets, blocker, losses } = plan;
      const details = { pod: nameOf(plan), step, budgets, blocker, losses };
      this.job.log.info(`Dry run: would ${action} ${nameOf(plan)}, which ${reason}`, details);
    }
    return `would cordon and drain ${node.name}`;
  }
}
