import { SECOND } from "../../base/clock.ts";
import type { Scope } from "../../base/scope.ts";
import { type Blocker, plannedWait } from "../../model/blocker.ts";
import type { Group } from "../../model/group.ts";
import { isAboutToLaunch, stateOf } from "../../model/instance-state.ts";
import { leavingSiblings } from "../../policy/crowd.ts";
import { whyUnusable } from "../../policy/readiness.ts";
import { marksOf } from "../../state/marks.ts";
import type { Needs } from "../../worker/job.ts";
import { NodeTracker } from "../../worker/node-tracker.ts";
import { movingIn, type Pass, type Stage, type StageRun } from "../stage.ts";

/** Auto Scaling terminates first, and launches the replacement on a later pass, some 30 s on. */
const LAUNCH_FOLLOWS_MS = 60 * SECOND;
const LOOK_EVERY_MS = 5 * SECOND;

const launchingIn = ({ instances }: Group): string[] =>
  instances.filter((each) => stateOf(each).launching).map(({ id }) => id);

/** The instances that the group was launching, or about to, when the drain began: evicted pods should find them Ready. */
export const newNodes: Stage = {
  reads: "The group",
  start: (job) => new NewNodes(job),
  async forecast(scene) {
    const { group, node, kubeletDead } = scene;
    const launching = group && !kubeletDead && movingIn(scene).length > 0 ? launchingIn(group) : [];
    return launching.flatMap((subject) =>
      subject === node.instanceId ? [] : plannedWait({ kind: "replacement", subject }),
    );
  },
};

class NewNodes implements StageRun {
  private launching: string[];
  /** When to read the group again, while it is short of instances. */
  private lookAt: number | undefined;
  private watching: { tracker: NodeTracker; scope: Scope } | undefined;

  constructor(private readonly job: Needs<"cloud" | "cluster" | "times">) {
    this.launching = launchingIn(job.group);
    if (isAboutToLaunch(job.group)) this.lookAt = job.clock.now() + SECOND;
  }

  expectsToHold(): boolean {
    return this.launching.length > 0 || this.lookAt !== undefined;
  }

  /** Follows one at a time: all must be Ready, so the order does not matter. */
  async beforeBegin({ node, toEvict, terms, slotOf, wakeAt }: Pass): Promise<Blocker | undefined> {
    const { settings, clock, cloud, times } = this.job;
    if (toEvict.length === 0 || marksOf(node).leaving?.begun || terms.kubeletDead) return undefined;
    if (toEvict.every((pod) => clock.now() >= slotOf(pod).startAt)) return undefined;
    if (this.lookAt !== undefined && clock.now() >= this.lookAt) {
      const group = await cloud.groups.named(this.job.group.name).catch(() => undefined);
      if (group) this.launching = launchingIn(group);
      const short = group && isAboutToLaunch(group) && clock.now() < times.since + LAUNCH_FOLLOWS_MS;
      // Each of the group's drains looks, and together they must not be throttled.
      const pause = Math.max(LOOK_EVERY_MS, (leavingSiblings(this.job).length * SECOND) / 4);
      this.lookAt = short ? clock.now() + pause : undefined;
    }
    if (this.lookAt !== undefined) {
      wakeAt(this.lookAt);
      return { kind: "launch" };
    }
    // By then the launch gate has given up on them.
    const giveUpAt = times.since + settings.readyTimeout;
    for (let id = this.launching[0]; id !== undefined; id = this.launching[0]) {
      if (clock.now() < giveUpAt && (await this.isComing(id))) {
        wakeAt(Math.min(giveUpAt, clock.now() + 30 * SECOND));
        return { kind: "replacement", subject: id };
      }
      this.watching?.scope.close();
      this.watching = undefined;
      this.launching.shift();
    }
    return undefined;
  }

  private async isComing(instanceId: string): Promise<boolean> {
    const { clock, scope, times } = this.job;
    if (!this.watching) {
      const child = scope.relay();
      this.watching = { tracker: new NodeTracker(this.job, instanceId, child), scope: child };
    }
    const { tracker } = this.watching;
    const state = (await tracker.readMachine())?.state;
    if (state === "shutting-down" || state === "terminated") return false;
    const node = await tracker.find(clock.now() - times.since > 30 * SECOND);
    return !node || whyUnusable(node) !== undefined || marksOf(node).leaving !== undefined;
  }
}
