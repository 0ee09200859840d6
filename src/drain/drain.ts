import { SECOND, within } from "../base/clock.ts";
import { unique } from "../base/collections.ts";
import { type Blocker, describeBlocker, traitsOf } from "../model/blocker.ts";
import type { NodeView } from "../model/node.ts";
import { nameOf, type PodView } from "../model/pod.ts";
import { isInterruption, WORK } from "../model/work.ts";
import { ownerOf, titlesOf } from "../model/workload.ts";
import { kubeletDeadAt } from "../policy/kubelet.ts";
import type { Kept, Plan } from "../policy/planner.ts";
import { marksOf } from "../state/marks.ts";
import { updateTally, withPods } from "../state/tally.ts";
import type { Job, Wait } from "../worker/job.ts";
import { reportMove } from "../worker/owner-report.ts";
import { Reads } from "../worker/reads.ts";
import { Workloads } from "../workloads/workloads.ts";
import { Cordon } from "./cordon.ts";
import { Engine, type Holding } from "./engine/engine.ts";
import { Evictor } from "./evictor.ts";
import { lastCallFor } from "./last-call.ts";
import { readSchedule } from "./schedule.ts";
import type { Scene } from "./stage.ts";
import { giveUpTurns } from "./stages/turn.ts";
import { termsFor } from "./terms.ts";

const CALM_PER_DRAIN_MS = 15;
const CLAIMING_MS = 200;
const SLOW_MS = 2 * SECOND;

const keptBy =
  ({ service, pods }: Holding) =>
  ({ uid }: PodView): Kept | undefined => {
    const own = pods.get(uid);
    const hold = own?.firm ? own : (service ?? own);
    return hold && { ...hold.blocker, firm: hold.firm };
  };

const kindsOf = (blockers: readonly Blocker[]): string =>
  unique(blockers.map(({ kind }) => kind))
    .sort()
    .join();

/** Empties one node: the cordon, and then in each pass what the stages hold and the evictions of all the rest. */
export class Drain {
  private evictor: Evictor | undefined;
  private resumed: boolean | undefined;
  /** Of the last pass. */
  private last: { holding?: Holding; plan?: Plan; next: Set<string>; blockers: Blocker[] } = {
    next: new Set(),
    blockers: [],
  };
  private readonly cordon: Cordon;
  private readonly engine: Engine;
  private readonly reads: Reads;
  private readonly workloads: Workloads;

  /** Pods that `concerns` leaves out stay where they are. */
  constructor(
    private readonly job: Job,
    private readonly concerns: (pod: PodView) => boolean = () => true,
  ) {
    this.cordon = new Cordon(job);
    this.engine = new Engine(job);
    this.reads = new Reads(job.scope, job.answers);
    this.workloads = new Workloads(job, this.reads);
  }

  /** Each pod that was deleted past a refusal. */
  get forcedPods(): string[] {
    return [...(this.evictor?.forced.values() ?? [])].map(({ why }) => why);
  }

  /** The workloads of the pods that were forced, or still hold the node. */
  get workloadsLeft(): string[] {
    const pods = [...(this.evictor?.forced.values() ?? []), ...(this.last.plan?.holding ?? [])];
    return unique(pods.flatMap(({ pod }) => titlesOf(pod)[0] ?? []));
  }

  /** Starts the reads that the first step will need. */
  lookAhead(node: NodeView): void {
    const pods = this.evictorFor(node).read();
    void Promise.allSettled([
      pods.then((all) => this.workloads.readAhead(all)),
      this.sceneOf(node, false).then((scene) => this.engine.readAhead(scene)),
    ]);
  }

  /** `undefined` once the machine may go. */
  async step(seen: NodeView, orphaned = false): Promise<Wait | undefined> {
    const { clock, tracker } = this.job;
    const startedAt = clock.now();
    const evictor = this.evictorFor(seen);
    this.resumed ??= !!marksOf(seen).leaving?.begun;
    let node = await this.cordon.ensure(seen, orphaned);
    // After a slow read, the node's marks may be older than its pods.
    if (this.cordon.mayBeLifted(await evictor.read()) || clock.now() > startedAt + SLOW_MS)
      node = await this.cordon.ensure((await tracker.findAsOf(startedAt)) ?? node, orphaned);

    if (startedAt < this.cordon.settledAt) evictor.forgetLineage();
    let wait = await this.pass(node, orphaned, startedAt);
    if (!wait || clock.now() >= this.job.times.deadline) await this.engine.actions.settled();
    // More passes would only slow the claim down.
    else if (wait.blockers.every(({ kind }) => kind === "replica-check"))
      await within(clock, CLAIMING_MS, this.engine.actions.settled());
    if (!wait) {
      await evictor.reload();
      wait = await this.pass(tracker.latest ?? node, orphaned, startedAt);
    }
    if (!wait) await this.engine.actions.settled();
    return wait;
  }

  /** The pods that still hold the node, from a new list; `undefined` if the cluster cannot say. */
  async podsLeft(): Promise<string[] | undefined> {
    const node = this.job.tracker.latest;
    if (!node || !this.evictor) return undefined;
    try {
      await this.evictor.answered();
      await this.evictor.reload();
      const { terms, slotOf } = await this.sceneOf(node, false);
      const { holding } = await this.evictor.plan({ ...terms, force: false, slotOf, holdOn: () => undefined });
      this.countPods(holding, terms.kubeletDead);
      const earlier = new Map(this.last.plan?.holding.map(({ pod, blocker }) => [pod.uid, blocker]));
      return holding.map(({ pod, blocker }) =>
        describeBlocker((traitsOf(blocker).pod !== "blocked" && !pod.graceEndsAt && earlier.get(pod.uid)) || blocker),
      );
    } catch {
      return undefined;
    }
  }

  /** The pods that have to go and were never told to, from a new list; `undefined` if the cluster cannot say. */
  async unsignalledPods(): Promise<string[] | undefined> {
    const { evictor } = this;
    const pods = await evictor?.reload().catch(() => undefined);
    return pods?.filter((pod) => !pod.graceEndsAt && evictor?.judge(pod, false).action !== "leave").map(nameOf);
  }

  tidy(): Promise<void> {
    return giveUpTurns(this.job);
  }

  private evictorFor({ name }: NodeView): Evictor {
    if (this.evictor?.nodeName !== name)
      this.evictor = new Evictor(this.job, name, this.workloads, this.concerns, (pod) => this.onEvicted(pod));
    return this.evictor;
  }

  private onEvicted(pod: PodView): void {
    this.engine.actions.onEvicted(pod.uid);
    const controller = () =>
      this.workloads.controllerOf({ workload: ownerOf(pod), pods: [] }, Number.POSITIVE_INFINITY);
    void reportMove(this.job, pod, async () => (await controller().catch(() => undefined))?.uid);
  }

  private async pass(node: NodeView, orphaned: boolean, startedAt: number): Promise<Wait | undefined> {
    const { times, clock, work } = this.job;
    this.reads.beginPass();
    const steering = (): string => {
      const { pause, extendedMs, stoodStillMs } = times.steering;
      return `${!!pause} ${extendedMs} ${stoodStillMs}`;
    };
    const steered = steering();
    // A pause or an extension can come during a slow read. The next pass has the latest starts that follow from it.
    const isCurrent = (): boolean => steering() === steered;
    const scene = await this.sceneOf(node, orphaned);
    const { terms, slotOf, imminent, toEvict } = scene;
    const begin = async (): Promise<Scene> => ({ ...scene, node: await this.cordon.begin(scene) });
    const holding = await this.engine.decide(scene, begin, isCurrent);

    // Only a pod that every stage has seen coming is evicted.
    const isCleared = ({ uid }: PodView): boolean => isCurrent() && imminent.some((pod) => pod.uid === uid);
    const plan = await this.evictorFor(node).advance(
      { ...terms, slotOf, lastCall: scene.lastCall, holdOn: keptBy(holding) },
      isCleared,
    );
    this.countPods(plan.holding, terms.kubeletDead || orphaned);
    const blockers = [
      ...(holding.service ? [holding.service.blocker] : []),
      ...plan.holding.map(({ blocker }) => blocker),
    ];
    if (blockers.length === 0) {
      if (clock.now() < this.cordon.settledAt || !scene.staying || !isCurrent()) blockers.push({ kind: "scheduler" });
      // Without a hook there is nothing to hold.
      else if (!isInterruption(work) && !WORK[work].tentative) blockers.push(...holding.hook);
      if (!scene.staying) this.job.scope.wake();
    }
    // The stages go by what the last pass waited for.
    if (kindsOf(blockers) !== kindsOf(this.last.blockers)) this.job.scope.wake();
    this.last = { holding, plan, blockers, next: new Set(scene.next.map(({ uid }) => uid)) };
    this.reads.endPass(scene.pause || toEvict.every(scene.isGoing) ? "keep nothing spare" : undefined);
    if (blockers.length === 0) return undefined;

    const wakeTimes = [
      ...[kubeletDeadAt(node), terms.deadline, plan.wakeAt, this.reads.wakeAt, scene.slotsChangeAt],
      ...[this.cordon.settledAt, ...this.cordon.retryTimes, ...holding.wakeTimes],
    ];
    const wakeAt = Math.min(...wakeTimes.filter((time) => time > startedAt));
    // Each change of a pod wakes every drain of its workload, so the more there are, the more changes each lets pile up.
    const crowdMs = Math.min(
      terms.interrupted ? SECOND / 4 : SECOND,
      this.workloads.nodes.othersLeaving * CALM_PER_DRAIN_MS,
    );
    const calmMs = Math.max(plan.moves.length > 0 ? 0 : calmFor(blockers), toEvict.length > 0 ? crowdMs : 0);
    return { kind: "wait", blockers, wakeAt, calmMs, unsignalled: plan.holding.some(({ pod }) => !pod.graceEndsAt) };
  }

  private async sceneOf(
    node: NodeView,
    orphaned: boolean,
  ): Promise<Scene & { slotsChangeAt: number; lastCall: boolean }> {
    const { job, reads, workloads, last } = this;
    const { settings, clock, cloud, cluster, scope, group, work, times, lock, tracker } = job;
    const evictor = this.evictorFor(node);
    const terms = termsFor(job, node);
    const { pods, moving, budgets } = await evictor.survey(terms);
    const isGoing = (pod: PodView): boolean => evictor.isGoing(pod);
    const viewpoint = { node, group, terms, began: times.began, pods, budgets, isGoing };
    const isOurs = (blocker: Blocker): boolean => (traitsOf(blocker).pod ?? "kept") === "kept";
    const matters = terms.force || !last.plan || last.plan.holding.some(({ blocker }) => isOurs(blocker));
    const { slotOf, changesAt } = await readSchedule({ ...job, reads, workloads }, viewpoint, moving, matters);

    // A pod that was only waiting for its claim may go in the very pass that finds it granted.
    const holdOn = (pod: PodView): Kept | undefined => {
      const kept = last.holding && keptBy(last.holding)(pod);
      return kept?.kind === "replica-check" ? undefined : kept;
    };
    const lastCall = await lastCallFor(job, reads, terms, last.blockers);
    const preview = await evictor.plan({ ...terms, slotOf, holdOn, lastCall });
    const toEvict = moving.filter((pod) => !isGoing(pod));
    const proposed = new Set(preview.moves.flatMap((move) => (evictor.isInVain(move) ? [] : move.pod.uid)));
    const wasKept = ({ uid }: PodView): boolean => last.next.has(uid) && !!last.holding?.pods.has(uid);
    return {
      ...{ settings, clock, cloud, cluster, scope, work, reads, workloads, ...viewpoint, orphaned, slotOf, toEvict },
      now: clock.now(),
      machine: () => tracker.readMachine(),
      cordonPending: this.cordon.pending,
      resumed: !!this.resumed,
      pause: times.steering.pause,
      record: lock.noted,
      imminent: moving.filter(({ uid }) => proposed.has(uid)),
      next: toEvict.filter((pod) => proposed.has(pod.uid) || wasKept(pod)),
      staying: preview.holding.length === 0 ? preview.staying.map(({ pod }) => pod) : undefined,
      waitingFor: last.blockers,
      judge: (pod) => evictor.judge(pod, terms.kubeletDead),
      slotsChangeAt: changesAt,
      lastCall,
    };
  }

  private countPods(holding: Plan["holding"], dead: boolean): void {
    const names = holding.map(({ pod }) => nameOf(pod));
    updateTally(this.job.lock, (tally) => withPods(tally, names, dead));
  }
}

/** Each pod that shuts down causes several events, and only the last pod's matter. A budget's must be acted on at once. */
function calmFor(blockers: readonly Blocker[]): number {
  const states = blockers.map((blocker) => traitsOf(blocker).pod);
  if (states.includes("blocked") || states.includes("next")) return 0;
  return Math.min(SECOND / 5, states.filter((state) => state === "leaving").length * 2);
}
