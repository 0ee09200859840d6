import { SECOND } from "../base/clock.ts";
import { type Blocker, describeBlocker, traitsOf } from "../model/blocker.ts";
import type { NodeView } from "../model/node.ts";
import { nameOf, type PodView } from "../model/pod.ts";
import { isInterruption, WORK } from "../model/work.ts";
import { kubeletDeadAt } from "../policy/kubelet.ts";
import type { Hold, Plan } from "../policy/planner.ts";
import type { Slot } from "../policy/timetable.ts";
import { marksOf } from "../state/marks.ts";
import { updateTally, withPods } from "../state/tally.ts";
import type { Job, Wait } from "../worker/job.ts";
import { Cordon } from "./cordon.ts";
import { Evictor } from "./evictor.ts";
import { GuardedStage } from "./guarded-stage.ts";
import { type Kept, keepAll, type Pass } from "./stage.ts";
import { STAGES } from "./stages.ts";
import { termsFor } from "./terms.ts";

const NEVER = Number.POSITIVE_INFINITY;
const NOT_YET: Slot = { startAt: NEVER, forceAt: NEVER, replaceAt: NEVER };

/** Empties one node: the cordon, the stages' waits before evicting, the evictions, and their waits after. */
export class Drain {
  private evictor: Evictor | undefined;
  private resumed: boolean | undefined;
  private lastPlan: Plan | undefined;
  private readonly cordon: Cordon;
  private readonly stages: GuardedStage[];

  constructor(private readonly job: Job) {
    this.cordon = new Cordon(job);
    this.stages = STAGES.map((stage) => new GuardedStage(stage, job));
  }

  /** Each pod that was deleted past a refusal. */
  get forcedPods(): string[] {
    return [...(this.evictor?.forced.values() ?? [])].map(({ why }) => why);
  }

  /** `undefined` once the machine may go. */
  async step(seen: NodeView, orphaned = false): Promise<Wait | undefined> {
    const { clock, tracker } = this.job;
    const startedAt = clock.now();
    const evictor = this.evictorFor(seen);
    this.resumed ??= !!marksOf(seen).leaving?.begun;
    const how = { orphaned, begin: !this.stages.some(({ run }) => run.expectsToHold?.()) };
    let node = await this.cordon.ensure(seen, how);
    const pods = await evictor.read();
    if (this.cordon.mayBeLifted(pods))
      node = await this.cordon.ensure((await tracker.findAsOf(startedAt)) ?? node, how);

    const { deadline } = this.job.times;
    const terms = termsFor(this.job, node);
    const wakeTimes = [kubeletDeadAt(node), terms.deadline];
    const wakeAt = (time: number): void => void wakeTimes.push(time);
    const holding = terms.force || !this.lastPlan || this.lastPlan.holding.some(({ blocker }) => isOurHold(blocker));
    const pass: Pass = {
      ...{ node, terms, orphaned, wakeAt, resumed: this.resumed, ...(await evictor.survey(terms, holding, wakeAt)) },
      cordonPending: this.cordon.pending,
      judge: (pod) => evictor.judge(pod, terms.kubeletDead),
    };
    const hold = await this.beforeBegin(pass);
    const kept = hold ? new Map() : await this.begin(pass);
    // A pause or an extension can come during a slow read. The next pass has the latest starts that follow from it.
    const slotOf = (pod: PodView): Slot => (this.job.times.deadline > deadline + SECOND ? NOT_YET : pass.slotOf(pod));
    const evict = async (): Promise<Blocker[]> => {
      const rules = { ...terms, slotOf, holdOn: ({ uid }: PodView) => hold ?? kept.get(uid) };
      this.lastPlan = await evictor.advance(rules, (pods) => this.beforeEvicting(pass, pods));
      wakeAt(this.lastPlan.wakeAt);
      this.countPods(this.lastPlan.holding, terms.kubeletDead || orphaned);
      const blockers = [...(hold ? [hold] : []), ...this.lastPlan.holding.map(({ blocker }) => blocker)];
      for (const stage of this.stages)
        await stage.ask(pass, "afterEvicting", (run) => run.afterEvicting?.(pass, blockers));
      return blockers;
    };

    let blockers = await evict();
    if (blockers.length === 0)
      blockers = await this.afterEmpty(pass, this.lastPlan?.staying.map(({ pod }) => pod) ?? []);
    if (blockers.length === 0) {
      await evictor.reload();
      blockers = await evict();
    }
    if (blockers.length === 0) return undefined;
    return {
      kind: "wait",
      blockers,
      wakeAt: Math.min(...wakeTimes.filter((time) => time > startedAt)),
      calmMs: calmFor(blockers),
    };
  }

  /** The pods that still hold the node, from a new list; `undefined` if the cluster cannot say. */
  async podsLeft(): Promise<string[] | undefined> {
    const node = this.job.tracker.latest;
    if (!node || !this.evictor) return undefined;
    try {
      await this.evictor.answered();
      await this.evictor.reload();
      const terms = { ...termsFor(this.job, node), force: false };
      const { slotOf } = await this.evictor.survey(terms, false, () => {});
      const { holding } = await this.evictor.plan({ ...terms, slotOf, holdOn: () => undefined });
      this.countPods(holding, terms.kubeletDead);
      const earlier = new Map(this.lastPlan?.holding.map(({ pod, blocker }) => [pod.uid, blocker]));
      return holding.map(({ pod, blocker }) =>
        describeBlocker((traitsOf(blocker).pod !== "blocked" && !pod.graceEndsAt && earlier.get(pod.uid)) || blocker),
      );
    } catch {
      return undefined;
    }
  }

  async tidy(): Promise<void> {
    await Promise.all(this.stages.map(({ run }) => run.tidy?.()));
  }

  /** Starts following the node's pods. */
  evictorFor(node: NodeView): Evictor {
    if (this.evictor?.nodeName !== node.name) this.evictor = new Evictor(this.job, node.name);
    return this.evictor;
  }

  private countPods(holding: Plan["holding"], dead: boolean): void {
    const names = holding.map(({ pod }) => nameOf(pod));
    updateTally(this.job.lock, (tally) => withPods(tally, names, dead));
  }

  private async beforeBegin(pass: Pass): Promise<Hold | undefined> {
    for (const stage of pass.terms.urgent ? [] : this.stages) {
      const { answer, unknown } = await stage.ask(pass, "beforeBegin", (run) => run.beforeBegin?.(pass));
      if (answer ?? unknown) return answer ?? unknown;
    }
    return undefined;
  }

  /** Takes the node out of service, and returns the pods that are to stay a while longer. */
  private async begin(pass: Pass): Promise<Kept> {
    const { terms, toEvict } = pass;
    pass.node = await this.cordon.begin(pass);
    let kept: Kept = new Map();
    for (const stage of this.stages) {
      const { unknown } = await stage.ask(pass, "onBegun", (run) => run.onBegun?.(pass));
      if (unknown && !terms.urgent) kept = keepAll(toEvict, unknown);
    }
    // A warming node serves nobody, and the pods of a dead one have stopped serving.
    if (WORK[this.job.work].hurried || terms.kubeletDead || toEvict.length === 0) return kept;
    for (const stage of this.stages) {
      const { answer, unknown } = await stage.ask(pass, "keeps", (run) => run.keeps?.(pass, kept));
      kept = new Map([...(answer ?? keepAll(toEvict, unknown)), ...kept]);
    }
    return kept;
  }

  private async beforeEvicting(pass: Pass, pods: readonly PodView[]): Promise<Kept> {
    let kept: Kept = new Map();
    for (const stage of this.stages) {
      const free = pods.filter((pod) => !kept.has(pod.uid) || this.job.clock.now() >= pass.slotOf(pod).startAt);
      if (free.length === 0) break;
      const { answer, unknown } = await stage.ask(pass, "beforeEvicting", (run) => run.beforeEvicting?.(pass, free));
      kept = new Map([...(answer ?? keepAll(free, unknown)), ...kept]);
    }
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
    const replies = await Promise.all(
      this.stages.map((stage) => stage.ask(pass, "afterEmpty", (run) => run.afterEmpty?.(pass, staying))),
    );
    return (
      replies.map(({ answer = [], unknown }) => (unknown ? [unknown] : answer)).find(({ length }) => length > 0) ?? []
    );
  }
}

const isOurHold = (blocker: Blocker): boolean => (traitsOf(blocker).pod ?? "kept") === "kept";

/** Each pod that shuts down causes several events, and only the last pod's matter. A budget's must be acted on at once. */
function calmFor(blockers: readonly Blocker[]): number {
  const states = blockers.map((blocker) => traitsOf(blocker).pod);
  if (states.includes("blocked") || states.includes("next")) return 0;
  return Math.min(50, Math.floor(states.filter((state) => state === "leaving").length / 2));
}
