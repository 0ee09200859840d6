import { HOUR, iso, MINUTE, SECOND } from "../base/clock.ts";
import { firstFew } from "../base/text.ts";
import { Drain } from "../drain/drain.ts";
import { describeBlockers } from "../model/blocker.ts";
import type { NodeView } from "../model/node.ts";
import { titlesOf } from "../model/workload.ts";
import { editNode } from "../state/edit-node.ts";
import { changeGroupRecord } from "../state/group-record.ts";
import { endMove, isDrained, isScaledDown, marksOf, noticeOf, restore } from "../state/marks.ts";
import { type Complete, type Job, type Next, proceed, type Task, wait } from "../worker/job.ts";
import { workloadsAtRisk } from "../workloads/at-risk.ts";
import { giveLabelsBack } from "../workloads/released-pods.ts";

/** From the notice. The autoscaler's ten minutes start again after the move, so the node goes at most that much later. */
const MOVE_MS = 9 * MINUTE;
/** A pod that cannot move in one pass may be able to in the next. */
const STUCK_MS = 10 * SECOND;
/** It looks every 10 s, but at a node whose pod it has found without an owner only after five minutes. */
const NEXT_SCAN_MS = 25 * SECOND;
const SAME_SCALE_DOWN_MS = 6 * MINUTE;
const RETRY_AFTER_MS = 6 * HOUR;

const isOurs = (node: NodeView): boolean => marksOf(node).leaving?.work === "scale-down";

/**
 * cluster-autoscaler means to remove the node. Its marks hold the autoscaler off while the pods at risk move. Then it is
 * back in service, and whether it goes is the autoscaler's decision again.
 */
export class ScaleDown implements Task {
  private drain: Drain | undefined;
  private stuckSince: number | undefined;
  private movedAt: number | undefined;
  /** An invocation that overlaps this one can end the move, and the node must not be cordoned anew. */
  private wasOurs = false;

  constructor(private readonly job: Job) {}

  async step(): Promise<Next> {
    const { clock, settings, times, tracker, cluster, confirm } = this.job;
    const node = await tracker.find(true);
    if (!node || isScaledDown(node)) return this.giveUp("cluster-autoscaler is already removing the node");
    // The worker makes way for the drain whose marks these are.
    if (marksOf(node).leaving && !isOurs(node)) return wait({ kind: "other-invocation" });
    if (this.wasOurs && !isOurs(node)) return proceed("the move has been ended");
    this.wasOurs = isOurs(node);
    const { pause } = times.steering;
    if (pause || settings.dryRun || settings.keepServing === "off") {
      await this.leaveAloneFor(0);
      return this.giveUp(pause ? `paused by ${pause.by}` : "the settings have changed");
    }

    if (!marksOf(node).leaving?.moved) {
      if (!this.drain && this.wasOurs && clock.now() >= times.deadline)
        return this.giveUp("its time ran out while no invocation could work on it");
      this.drain ??= await this.begin(node);
      if (!this.drain && !isDrained(node)) return proceed("no pod is at risk any more");
      const waiting = await this.drain?.step(node);
      if (waiting) {
        const stuck = waiting.blockers.every(({ kind }) => kind === "immovable");
        this.stuckSince = stuck ? (this.stuckSince ?? clock.now()) : undefined;
        if (this.stuckSince === undefined) return waiting;
        const giveUpAt = this.stuckSince + STUCK_MS;
        return clock.now() < giveUpAt
          ? { ...waiting, wakeAt: giveUpAt }
          : this.giveUp(describeBlockers(waiting.blockers));
      }
      await this.leaveAloneFor(SAME_SCALE_DOWN_MS);
      await tracker.edit(cluster.nodes, tracker.latest ?? node, endMove, confirm);
    }
    // Until the autoscaler's taint is back, the emptied node would be the scheduler's first choice.
    this.movedAt ??= clock.now();
    const until = this.movedAt + NEXT_SCAN_MS;
    return noticeOf(node) || clock.now() >= until ? this.finish() : wait({ kind: "autoscaler" }, until);
  }

  async timeUp(waitedFor: string): Promise<Complete> {
    return this.movedAt ? this.finish() : this.giveUp(`out of time: ${waitedFor}`);
  }

  async tidy(): Promise<void> {
    const { cluster, tracker } = this.job;
    const seen = tracker.latest && (await cluster.nodes.named(tracker.latest.name));
    // A pod without its label would keep the autoscaler away.
    const node = seen && isOurs(seen) ? await giveLabelsBack(this.job, seen) : undefined;
    if (node) await editNode(cluster.nodes, node, (now) => (isOurs(now) ? restore(0)(now) : undefined));
  }

  private async begin(node: NodeView): Promise<Drain | undefined> {
    const { cluster, group, times } = this.job;
    const titles = await workloadsAtRisk(this.job, group, node, await cluster.nodes.survey());
    if (titles.length === 0 || !(noticeOf(node) || isOurs(node))) return undefined;
    // First, so that whatever goes wrong from here is not tried again and again.
    await this.leaveAloneFor(RETRY_AFTER_MS);
    if (!isOurs(node)) {
      times.heldUntil = noticeOf(node) + MOVE_MS;
      this.say(
        "Normal",
        "MovingPods",
        `cluster-autoscaler means to remove the node, so ${firstFew(titles, 10)} move first`,
      );
    }
    return new Drain(this.job, (pod) => titlesOf(pod).some((title) => titles.includes(title)));
  }

  /** A notice that the autoscaler gives in this time is left to it. */
  private async leaveAloneFor(ms: number): Promise<void> {
    const { cluster, clock, group, instanceId } = this.job;
    await changeGroupRecord(cluster.leases, group.name, clock.now(), ({ scaleDownsLeft = {} }) => {
      // The group was read as this move began, so it lacks the instances that have joined since.
      const others = Object.entries(scaleDownsLeft).filter(
        ([id, until]) => clock.now() < Date.parse(until) || group.instances.some((each) => each.id === id),
      );
      return { scaleDownsLeft: { ...Object.fromEntries(others), [instanceId]: iso(ms && clock.now() + ms) } };
    });
  }

  private finish(): Complete {
    return this.say("Normal", "PodsMoved", "The pods at risk have moved, and the node is left to cluster-autoscaler");
  }

  private giveUp(why: string): Complete {
    return this.say("Warning", "PodsNotMoved", `The node is left to cluster-autoscaler with pods at risk: ${why}`);
  }

  private say(type: "Normal" | "Warning", reason: string, note: string): Complete {
    this.job.log[type === "Normal" ? "info" : "warn"](note);
    this.job.postEvent(this.job.tracker.latest, { type, reason, note });
    return proceed(note);
  }
}
