import { type Blocker, describeBlocker, traitsOf } from "../model/blocker.ts";
import type { NodeView } from "../model/node.ts";
import type { PodView } from "../model/pod.ts";
import { isInterruption } from "../model/work.ts";
import { kubeletDeadAt } from "../policy/kubelet.ts";
import type { Plan } from "../policy/planner.ts";
import type { Job, Wait } from "../worker/job.ts";
import { Cordon } from "./cordon.ts";
import { Evictor } from "./evictor.ts";
import type { Hold, Kept, Pass, StageRun } from "./stage.ts";
import { STAGES } from "./stages.ts";
import { termsFor } from "./terms.ts";
/** Empties one node: the cordon, the stages' waits before evicting, the evictions, and their waits after. */
export class Drain {
  private evictor: Evictor | undefined;
  private lastHolding: Plan["holding"] = [];
  private readonly cordon: Cordon;
  private readonly stages: StageRun[];

  constructor(private readonly job: Job) {
    this.cordon = new Cordon(job);
    this.stages = STAGES.map((stage) => stage.start(job));
  }

  /** Each pod that was deleted past a refusal. */
  get forcedPods(): string[] {
    return [...(this.evictor?.forced.values() ?? [])];
  }

  /** `undefined` once the machine may go. */
  async step(seen: NodeView, orphaned = false): Promise<Wait | undefined> {
    const { clock, tracker, lock } = this.job;
    const startedAt = clock.now();
    const evictor = this.evictorFor(seen);
    const how = { orphaned, begin: !this.stages.some((stage) => stage.expectsToHold?.()) };
    let node = await this.cordon.ensure(seen, how);
    const pods = await evictor.read();
    if (this.cordon.mayBeLifted(pods))
      node = await this.cordon.ensure((await tracker.findAsOf(startedAt)) ?? node, how);

    const terms = termsFor(this.job, node);
    const wakeTimes = [kubeletDeadAt(node), terms.deadline].filter((time) => time > startedAt);
    const pass: Pass = {
      ...{ node, terms, orphaned, toEvict: evictor.toEvict(pods, terms.kubeletDead) },
      mayGoNow: (pod) => evictor.judge(pod, false).action === "evict",
      wakeAt: (time) => void wakeTimes.push(time),
    };
    const hold = await this.beforeBegin(pass);
    const kept: Kept = hold ? new Map() : await this.begin(pass);
    const circumstances = { ...terms, kept, hold, rollingOut: !!lock.noted.refresh };
    const evict = async (): Promise<Plan> => {
      const plan = await evictor.advance(circumstances);
      this.lastHolding = plan.holding;
      wakeTimes.push(plan.wakeAt);
      return plan;
    };

    const { holding, staying } = await evict();
    let blockers = holding.map(({ blocker }) => blocker);
    const states = blockers.map((blocker) => traitsOf(blocker).pod);
    if (states.includes("blocked") && !states.includes("leaving"))
      for (const stage of this.stages) await stage.onStalled?.();
    const ofNode = hold ?? [...kept.values()].find((blocker) => !traitsOf(blocker).pod);
    if (ofNode) blockers = [ofNode];
    if (blockers.length === 0)
      blockers = await this.afterEmpty(
        pass,
        staying.map(({ pod }) => pod),
      );
    if (blockers.length === 0) {
      await evictor.reload();
      blockers = (await evict()).holding.map(({ blocker }) => blocker);
    }
    return blockers.length > 0
      ? { kind: "wait", blockers, wakeAt: Math.min(...wakeTimes), calmMs: calmFor(blockers) }
      : undefined;
  }

  /** The pods that still hold the node, from a new list; `undefined` if the cluster cannot say. */
  async podsLeft(): Promise<string[] | undefined> {
    const node = this.job.tracker.latest;
    if (!node || !this.evictor) return undefined;
    try {
      await this.evictor.answered();
      await this.evictor.reload();
      const { holding } = await this.evictor.plan({ ...termsFor(this.job, node), force: false, kept: new Map() });
      const earlier = new Map(this.lastHolding.map(({ pod, blocker }) => [pod.uid, blocker]));
      return holding.map(({ pod, blocker }) =>
        describeBlocker((traitsOf(blocker).pod !== "blocked" && !pod.graceEndsAt && earlier.get(pod.uid)) || blocker),
      );
    } catch {
      return undefined;
    }
  }

  async tidy(): Promise<void> {
    await Promise.all(this.stages.map((stage) => stage.tidy?.()));
  }

  /** Starts following the node's pods. */
  evictorFor(node: NodeView): Evictor {
    if (this.evictor?.nodeName !== node.name) this.evictor = new Evictor(this.job, node.name);
    return this.evictor;
  }

  private async beforeBegin(pass: Pass): Promise<Hold | undefined> {
    for (const stage of pass.terms.urgent ? [] : this.stages) {
      const hold = stage.beforeBegin && (await stage.beforeBegin(pass));
      if (hold) return hold;
    }
    return undefined;
  }

  /** Takes the node out of service, and returns the pods that are to stay a while longer. */
  private async begin(pass: Pass): Promise<Kept> {
    const { terms, toEvict } = pass;
    pass.node = await this.cordon.begin(pass);
    for (const stage of this.stages) if (stage.onBegun) await stage.onBegun(pass);
    let kept: Kept = new Map();
    if (terms.urgent || terms.kubeletDead || toEvict.length === 0) return kept;
    for (const stage of this.stages) if (stage.keeps) kept = new Map([...(await stage.keeps(pass, kept)), ...kept]);
    return kept;
  }

  private async afterEmpty(pass: Pass, staying: readonly PodView[]): Promise<Blocker[]> {
    if (this.job.clock.now() < this.cordon.settledAt) {
      pass.wakeAt(this.cordon.settledAt);
      return [{ kind: "scheduler" }];
    }
    // Without a hook there is nothing to hold.
    if (isInterruption(this.job.work)) return [];
    // All are asked: one that waits until the deadline must not keep another from stopping a failing roll-out.
    const answers = await Promise.all(this.stages.map((stage) => stage.afterEmpty?.(pass, staying)));
    return answers.find((blockers) => blockers?.length) ?? [];
  }
}

/** Each pod that shuts down causes several events, and only the last pod's matter. A budget's must be acted on at once. */
function calmFor(blockers: readonly Blocker[]): number {
  const states = blockers.map((blocker) => traitsOf(blocker).pod);
  if (states.includes("blocked") || states.includes("next")) return 0;
  return Math.min(50, Math.floor(states.filter((state) => state === "leaving").length / 2));
}
