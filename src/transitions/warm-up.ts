import { MINUTE } from "../base/clock.ts";
import { Drain } from "../drain/drain.ts";
import { isReady } from "../model/node.ts";
import { type Complete, type Job, type Next, proceed, type Task, wait } from "../worker/job.ts";

/** A new instance on its way into the warm pool. If its node registers, nothing may be left on it when it stops. */
export class WarmUp implements Task {
  private drain: Drain | undefined;

  constructor(private readonly job: Job) {}

  async step(): Promise<Next> {
    const { clock, tracker, times } = this.job;
    const node = await tracker.find(clock.now() - times.began > 2 * MINUTE);
    if (!node) {
      this.job.cordonDone();
      return wait({ kind: "warm-up" });
    }
    this.drain ??= new Drain(this.job);
    const draining = await this.drain.step(node);
    return (
      draining ??
      (isReady(node)
        ? { ...proceed("the node is Ready, cordoned and empty"), pods: this.drain.forcedPods }
        : wait({ kind: "warm-node", subject: node.name }))
    );
  }

  async timeUp(blocker: string): Promise<Complete> {
    return {
      ...proceed(`the warm-up time is over; it was waiting for ${blocker}`),
      pods: [...(this.drain?.forcedPods ?? []), ...((await this.drain?.podsLeft()) ?? [])],
    };
  }
}
