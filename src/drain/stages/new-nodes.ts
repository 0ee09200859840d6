import type { Group } from "../../aws/groups.ts";
import { SECOND } from "../../base/clock.ts";
import type { Scope } from "../../base/scope.ts";
import { whyUnusable } from "../../policy/readiness.ts";
import { marksOf } from "../../state/marks.ts";
import type { Job, Wait } from "../../worker/job.ts";
import { wait } from "../../worker/job.ts";
import { NodeTracker } from "../../worker/node-tracker.ts";
import { leavingSiblings } from "./siblings.ts";

/** Auto Scaling terminates first, and launches the replacement on a later pass, some 30 s on. */
const LAUNCH_FOLLOWS_MS = 60 * SECOND;
const LOOK_EVERY_MS = 5 * SECOND;

const launchingIn = ({ instances }: Group): string[] =>
  instances.filter(({ state }) => state.startsWith("Pending")).map(({ id }) => id);

const isAboutToLaunch = ({ instances, desiredCapacity, weighted, suspendedProcesses }: Group): boolean =>
  !weighted &&
  !suspendedProcesses.includes("Launch") &&
  instances.filter(({ state }) => /^(InService|Pending)|RootVolume/.test(state)).length < desiredCapacity;

/** The instances that the group was launching, or about to, when the drain began: evicted pods should find them Ready. */
export class Replacements {
  private launching: string[];
  /** When to read the group again, while it is short of instances. */
  private lookAt: number | undefined;
  private watching: { tracker: NodeTracker; scope: Scope } | undefined;
  private readonly job: Job;

  constructor(job: Job) {
    this.job = job;
    this.launching = launchingIn(job.group);
    if (isAboutToLaunch(job.group)) this.lookAt = job.rt.clock.now() + SECOND;
  }

  get expected(): boolean {
    return this.launching.length > 0 || this.lookAt !== undefined;
  }

  /** Follows one at a time: all must be Ready, so the order does not matter. */
  async pending(): Promise<Wait | undefined> {
    const { rt, times } = this.job;
    if (this.lookAt !== undefined && rt.clock.now() >= this.lookAt) {
      const group = await rt.cloud.groups.named(this.job.group.name).catch(() => undefined);
      if (group) this.launching = launchingIn(group);
      const short = group && isAboutToLaunch(group) && rt.clock.now() < times.since + LAUNCH_FOLLOWS_MS;
      // Each of the group's drains looks, and together they must not be throttled.
      const pause = Math.max(LOOK_EVERY_MS, (leavingSiblings(this.job).length * SECOND) / 4);
      this.lookAt = short ? rt.clock.now() + pause : undefined;
    }
    if (this.lookAt !== undefined) return wait("the group to launch a replacement", this.lookAt);
    // By then the launch gate has given up on them.
    const giveUpAt = times.since + rt.settings.readyTimeout;
    for (let id = this.launching[0]; id !== undefined; id = this.launching[0]) {
      if (rt.clock.now() < giveUpAt && (await this.isComing(id))) {
        return wait(`the node of replacement ${id} to be Ready`, Math.min(giveUpAt, rt.clock.now() + 30 * SECOND));
      }
      this.watching?.scope.close();
      this.watching = undefined;
      this.launching.shift();
    }
    return undefined;
  }

  private async isComing(instanceId: string): Promise<boolean> {
    const { rt, scope, times } = this.job;
    if (!this.watching) {
      const child = scope.relay();
      this.watching = { tracker: new NodeTracker(rt, instanceId, child), scope: child };
    }
    const { tracker } = this.watching;
    const state = (await tracker.readMachine())?.state;
    if (state === "shutting-down" || state === "terminated") return false;
    const node = await tracker.find(rt.clock.now() - times.since > 30 * SECOND);
    return !node || whyUnusable(node) !== undefined || marksOf(node).leaving !== undefined;
  }
}
