import { MINUTE } from "../base/clock.ts";
import { Drain } from "../drain/drain.ts";
import { isReady } from "../kubernetes/nodes.ts";
import type { Complete, Job, Next, Task, Wait } from "../worker/job.ts";
import { proceed, wait } from "../worker/job.ts";

/** A new instance on its way into the warm pool. If its node registers, nothing may be left on it when it stops. */
export class WarmUp implements Task {
  private drain: Drain | undefined;
  private readonly job: Job;

  constructor(job: Job) {
    this.job = job;
  }

  async step(): Promise<Next> {
    const { tracker, rt, times } = this.job;
    const node = await tracker.find(rt.clock.now() - times.began > 2 * MINUTE);
    if (!node) {
      this.job.cordonDone();
      return wait("a node to register, or the instance to complete its own warm-up");
    }
    this.drain ??= new Drain(this.job);
    const draining = await this.drain.step(node);
    return (
      draining ??
      (isReady(node) ? proceed("the node is Ready, cordoned and empty") : wait(`node ${node.name} to be Ready`))
    );
  }

  async timeUp({ blocker }: Wait): Promise<Complete> {
    return {
      ...proceed(`the warm-up time is over; it was waiting for ${blocker}`),
      pods: await this.drain?.podsLeft(),
    };
  }
}
