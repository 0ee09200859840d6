import { SECOND } from "../../base/clock.ts";
import type { Blocker } from "../../model/blocker.ts";
import type { NodeView } from "../../model/node.ts";
import type { PodView } from "../../model/pod.ts";
import { takesTraffic } from "../../policy/last-target.ts";
import { latestExit } from "../../policy/timetable.ts";
import { type Edit, excludeFromBalancers, isExcluded, isScaledDown, marksOf } from "../../state/marks.ts";
import type { Needs } from "../../worker/job.ts";
import { MAX_PATIENCE_MS, NodeWrite } from "../node-write.ts";
import { type Kept, keepAll, type Pass, type Stage, type StageRun } from "../stage.ts";
import type { ClusterBalancer } from "./load-balancers/find.ts";
import { forecastBalancers } from "./load-balancers/forecast.ts";
import { LastTarget } from "./load-balancers/last-target.ts";
import { TargetWatch } from "./load-balancers/target-watch.ts";

/** How long a drain in a hurry waits to learn of its load balancers. */
const HURRIED_MS = 3 * SECOND;

/** The controllers take such a node out whatever we do, and may have done so a moment ago. */
const isDropped = ({ node, orphaned }: Pass): boolean => orphaned || isExcluded(node) || isScaledDown(node);

/** Takes a node out of the load balancers. The cluster's controllers deregister it, when they see the label. */
export const loadBalancers: Stage = {
  reads: "The load balancers",
  start: (job) => new LoadBalancerExit(job),
  forecast: forecastBalancers,
};

class LoadBalancerExit implements StageRun {
  private readonly watch: TargetWatch;
  private readonly lastTarget: LastTarget;
  private readonly write: NodeWrite;
  private begunAt: number | undefined;
  private roundsSeen = 0;
  /** Once the node is to have the label, it keeps it. */
  private leaving = false;
  /** The view of the node that has the label, or was refused it. */
  private settled: NodeView | undefined;
  private labelling: Promise<void> | undefined;

  constructor(
    private readonly job: Needs<"cloud" | "cluster" | "tracker" | "lock" | "random" | "confirm" | "postEvent">,
  ) {
    this.write = new NodeWrite(job, "the label that takes it out of load balancers");
    this.watch = new TargetWatch(job);
    this.lastTarget = new LastTarget(job, this.watch, (pass, edit) => this.edit(pass, edit));
  }

  async onBegun(pass: Pass): Promise<void> {
    const { clock } = this.job;
    this.begunAt ??= clock.now();
    this.watch.begin();
    if (!this.leaving && (await this.mayLeave(pass))) {
      this.leaving = true;
      this.watch.excluded({
        since: Date.parse(marksOf(pass.node).leaving?.exitAt ?? "") || clock.now(),
        unwatched: isDropped(pass),
      });
    }
    if (!this.leaving) return;
    const labelled = this.label(pass);
    // With no load balancer to leave, the evictions need not wait for the write. `afterEmpty` does.
    if (this.watch.balancers?.length === 0 && !pass.terms.urgent) labelled.catch(() => {});
    else await labelled;
  }

  /** Pods that take a balancer's traffic on this node outlive its last new connection. */
  async keeps(pass: Pass): Promise<Kept> {
    const { balancers } = this.watch;
    if (!balancers) return keepAll(this.isOutOfPatience(pass) ? [] : pass.toEvict, this.watch.unknown);
    const keeping = new Map<string, Blocker>();
    const onLastTarget = this.leaving ? [] : this.podsOnLastTarget(pass);
    for (const { uid } of await this.lastTarget.podsToKeep(onLastTarget, pass))
      keeping.set(uid, { kind: "last-target-pod", subject: this.lastTarget.of[0]?.title ?? "" });
    const others = pass.toEvict.filter((pod) => !onLastTarget.includes(pod));
    for (const balancer of this.sending(pass))
      for (const pod of others)
        if (takesTraffic(pod, balancer.backends))
          keeping.set(pod.uid, { kind: "takes-traffic", subject: balancer.title });
    return keeping;
  }

  async afterEmpty(pass: Pass): Promise<Blocker[]> {
    const { watch, lastTarget } = this;
    const [last] = lastTarget.of;
    if (!this.leaving) return [last ? { kind: "last-target", subject: last.title } : watch.unknown];
    await this.labelling;
    if (!watch.balancers || watch.balancers.some((each) => watch.stateIn(each) === "unknown")) return [watch.unknown];
    const open = watch.balancers.find((each) => watch.stateIn(each));
    const [sending] = this.sending(pass);
    if (open) return [{ kind: "open-connections", subject: open.title }];
    return sending ? [{ kind: "new-connections", subject: sending.title }] : [];
  }

  private async mayLeave(pass: Pass): Promise<boolean> {
    const { terms, toEvict, wakeAt } = pass;
    if (terms.kubeletDead || isDropped(pass)) return true;
    if (this.job.clock.now() >= latestExit(terms)) {
      this.lastTarget.giveUp("the drain's time is running out");
      return true;
    }
    wakeAt(latestExit(terms));
    // No hook holds a Spot instance, so this is its last pass.
    if (terms.urgent && toEvict.length === 0) return true;
    const { rounds } = this.watch;
    if (rounds === 0) return this.isOutOfPatience(pass);
    if (rounds > this.roundsSeen) await this.lastTarget.look(pass);
    this.roundsSeen = rounds;
    // Even where no other target will come, the node serves for as long as its pods do.
    return this.lastTarget.of.length === 0 || (!this.lastTarget.waiting && this.podsOnLastTarget(pass).length === 0);
  }

  private isOutOfPatience({ terms, wakeAt }: Pass): boolean {
    const until = (this.begunAt ?? 0) + HURRIED_MS;
    if (terms.urgent && this.job.clock.now() < until) wakeAt(until);
    return terms.urgent && this.job.clock.now() >= until;
  }

  private podsOnLastTarget({ toEvict }: Pass): PodView[] {
    const backends = this.lastTarget.of.flatMap((each) => each.backends);
    return toEvict.filter((pod) => takesTraffic(pod, backends));
  }

  /** The balancers that may still send the node new connections. */
  private sending({ wakeAt }: Pass): ClusterBalancer[] {
    const sending = this.watch.balancers?.filter((each) => this.watch.sendsUntil(each) > this.job.clock.now()) ?? [];
    for (const each of sending) wakeAt(this.watch.sendsUntil(each));
    return sending;
  }

  private label(pass: Pass): Promise<void> {
    if (pass.node === this.settled) return Promise.resolve();
    this.labelling ??= this.edit(pass, excludeFromBalancers(this.job.clock.now()))
      .then(() => {
        const pending = this.write.pending || pass.cordonPending;
        this.watch.unlabelled = !isDropped(pass) && !pending;
        this.settled = pending || this.write.retryAt > this.job.clock.now() ? undefined : pass.node;
      })
      .finally(() => {
        this.labelling = undefined;
      });
    return this.labelling;
  }

  private async edit(pass: Pass, edit: Edit): Promise<void> {
    if (pass.orphaned) return;
    pass.node = await this.write.apply(pass.node, edit, pass.terms.urgent ? HURRIED_MS : MAX_PATIENCE_MS);
    pass.wakeAt(this.write.retryAt);
  }
}
