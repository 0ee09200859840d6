import { SECOND, within } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import { describeBlocker } from "../model/blocker.ts";
import type { Live } from "../model/cluster.ts";
import { type BudgetView, HASH_LABEL, hasEnded, nameOf, type PodView } from "../model/pod.ts";
import { annotationWarnings } from "../policy/annotations.ts";
import { leavingSiblings } from "../policy/crowd.ts";
import { Lineage } from "../policy/lineage.ts";
import { isProbe, type Move, type Plan, Planner, type Situation } from "../policy/planner.ts";
import { Ration } from "../policy/ration.ts";
import { type Circumstances, lossesOf, type Verdict } from "../policy/rules.ts";
import { marksOf, withOwner } from "../state/marks.ts";
import { updateTally, withForced } from "../state/tally.ts";
import type { Needs } from "../worker/job.ts";
import type { Workloads } from "../workloads/workloads.ts";
import { noteCutOff, noteReturned, noteSpared } from "./pod-notes.ts";
import type { Terms } from "./terms.ts";

const BUDGET_LIST_MS = 2 * SECOND;
const TRUST_IN_BUDGETS_MS = 5 * SECOND;

type Evicting = Needs<"cluster" | "confirm" | "hearControls" | "lock" | "tracker">;
type Rules = Terms & Pick<Situation, "slotOf" | "holdOn" | "lastCall">;

/** Watches one node's pods and their budgets, and carries out what the planner decides. */
export class Evictor {
  /** Pods that were deleted past a refusal, with the refusal. */
  readonly forced = new Map<string, { pod: PodView; why: string }>();
  private readonly planner = new Planner(new Lineage(() => this.job.lock.noted.returned));
  private readonly ration: Ration;
  /** Until that is known, such a pod counts as unfinished work. */
  private neverFinishes: Circumstances["neverFinishes"];
  private readonly pods: Live<PodView>;
  private readonly budgets = new Map<string, Live<BudgetView>>();
  private readonly inFlight = new Set<Promise<void>>();
  private readonly warned = new Set<string>();
  /** The pods without a `pod-template-hash` that were seen before the node was last read. */
  private readonly unhashed = new Set<string>();

  constructor(
    private readonly job: Evicting,
    readonly nodeName: string,
    private readonly workloads: Workloads,
    private readonly concerns: (pod: PodView) => boolean,
    private readonly onEvicted: (pod: PodView) => void,
  ) {
    const { maxConcurrentDrains, maxGroupDrains } = job.settings;
    const leaving = leavingSiblings(job).length + 1;
    this.ration = new Ration(Math.min(leaving, maxConcurrentDrains || leaving, maxGroupDrains || leaving));
    this.pods = job.cluster.pods.followOn(nodeName, job.scope);
  }

  async read(how: "read" | "reload" = "read"): Promise<PodView[]> {
    const pods = await this.pods[how]();
    await this.learnOfReleases(pods);
    const node = this.job.tracker.latest;
    return pods.map((pod) => withOwner(pod, node && marksOf(node))).filter(this.concerns);
  }

  reload(): Promise<PodView[]> {
    return this.read("reload");
  }

  forgetLineage(): void {
    this.planner.lineage.forget();
  }

  /** Whether it is shutting down, or has been asked to. */
  isGoing(pod: PodView): boolean {
    return !!pod.graceEndsAt || this.planner.maySoonGo(pod, this.job.clock.now());
  }

  /** A released pod's budget is about to open, and may have done so unseen. */
  isInVain({ how, pod, budget }: Move): boolean {
    return how === "evict" && isProbe(pod, budget) && !pod.released;
  }

  judge(pod: PodView, kubeletDead: boolean): Verdict {
    return this.planner.judge(pod, this.circumstances(kubeletDead));
  }

  /** The node's pods, those of them that must go or are going, and their budgets. */
  async survey({ kubeletDead, deadline }: Terms) {
    const learning = this.workloads.neverFinishing(await this.read());
    const [neverFinishes, budgets] = await Promise.all([
      within(this.job.clock, BUDGET_LIST_MS, learning).catch(() => undefined),
      this.budgetsFor(await this.read(), kubeletDead),
    ]);
    this.neverFinishes = neverFinishes ?? this.neverFinishes;
    const pods = await this.read();
    const here = pods.filter((pod) => this.judge(pod, kubeletDead).action !== "leave");
    for (const pod of here) for (const warning of annotationWarnings(pod)) this.warnOnce(pod, warning);
    // They keep their share of the timetable.
    const forcedOut = [...this.forced.values()].flatMap(({ pod }) =>
      here.some(({ uid }) => uid === pod.uid) ? [] : { ...pod, graceEndsAt: deadline },
    );
    return { pods, moving: [...here, ...forcedOut], budgets };
  }

  /** Decides, and sends nothing. */
  async plan(rules: Rules): Promise<Plan & { budgets: BudgetView[] }> {
    const budgets = await this.budgetsFor(await this.read(), rules.kubeletDead);
    const pods = await this.read();
    const situation = { ...rules, ...this.circumstances(rules.kubeletDead), listedAt: this.pods.listedAt() };
    return { ...this.planner.plan(pods, budgets, situation), budgets };
  }

  /** Sends the evictions of the pods that are cleared, without waiting for their answers. */
  async advance(rules: Rules, isCleared: (pod: PodView) => boolean): Promise<Plan> {
    const { clock, scope } = this.job;
    const mayGo = (move: Move): boolean => isCleared(move.pod) || this.isInVain(move);
    let plan = await this.plan(rules);
    if (plan.needsList) {
      await this.reload();
      plan = await this.plan(rules);
    }
    if (this.doubtBudgetsOf(plan.moves.filter((move) => this.isInVain(move)))) plan = await this.plan(rules);
    const doomedIn = ({ moves }: Plan): string[] =>
      rules.force ? [] : moves.flatMap((move) => (move.how === "delete" && mayGo(move) ? move.pod.uid : []));
    if (await this.isAnyLeaving(doomedIn(plan))) {
      await this.reload();
      plan = await this.plan(rules);
    }
    const plannedAt = clock.now();
    if (!plan.moves.every(mayGo)) scope.wake();
    noteReturned(this.job, plan, this.planner.lineage);
    if (this.job.lock.noted.cutOff) noteSpared(this.job, this.sparedIn(plan, rules));
    const doomed = doomedIn(plan);
    await noteCutOff(this.job, doomed);
    if (plan.moves.some(mayGo)) {
      const heard = plan.moves.every((move) => this.isInVain(move)) || (await this.job.hearControls());
      await this.job.confirm();
      if (clock.now() - plannedAt > SECOND / 10) plan = await this.plan(rules);
      // A last call that has come meanwhile is not on record yet.
      const unnoted = doomedIn(plan).filter((uid) => !doomed.includes(uid));
      const sendable = plan.moves.filter((move) => mayGo(move) && !unnoted.includes(move.pod.uid));
      if (sendable.length < plan.moves.length) scope.wake();
      // No budget or grace period gives way to a deadline that may have been put off.
      const isGentle = ({ how, graceSeconds }: Move): boolean => how === "evict" && graceSeconds === undefined;
      const certain = heard || rules.interrupted ? sendable : sendable.filter(isGentle);
      if (certain.length < sendable.length) plan.wakeAt = Math.min(plan.wakeAt, clock.now() + SECOND / 2);
      const { moves, wakeAt } = this.ration.allow(certain, clock.now());
      for (const move of moves) this.send(move, plan);
      plan.wakeAt = Math.min(plan.wakeAt, wakeAt);
    }
    for (const { pod, reason, warn } of plan.staying)
      if (warn) this.warnOnce(pod, `Not waiting for pod ${nameOf(pod)} ${reason}`);
    return plan;
  }

  async answered(): Promise<void> {
    await Promise.all(this.inFlight);
  }

  /** The pods that were never deleted: someone else has evicted them, they have finished, or they now have more time. */
  private sparedIn({ holding, staying }: Plan, { slotOf }: Rules): PodView[] {
    const hasTime = (pod: PodView): boolean =>
      this.inFlight.size === 0 && this.job.clock.now() < slotOf(pod).lastCallAt;
    // The eviction of a pod that is already deleted marks it as evicted too.
    const deleted = this.job.lock.noted.tally?.forced ?? [];
    return [
      ...holding.filter(({ pod }) => pod.evicted || (!pod.graceEndsAt && hasTime(pod))),
      ...staying.filter(({ pod }) => !pod.graceEndsAt && hasEnded(pod)),
    ].flatMap(({ pod }) => (deleted.includes(nameOf(pod)) ? [] : pod));
  }

  /** No stage is asked about a try that will be refused, so a watch that has died must not make it seem so. */
  private doubtBudgetsOf(tries: readonly Move[]): boolean {
    const since = this.job.clock.now() - TRUST_IN_BUDGETS_MS;
    const doubted = tries
      .flatMap(({ pod }) => this.budgets.get(pod.namespace) ?? [])
      .filter((live) => live.listedAt() < since);
    for (const live of doubted) live.reload(since).catch(() => {});
    return doubted.length > 0;
  }

  /** A deletion fails the drain, so it does not rest on a watch alone, if a list can be had at once. */
  private async isAnyLeaving(uids: readonly string[]): Promise<boolean> {
    const { clock, cluster } = this.job;
    if (uids.length === 0 || this.pods.listedAt() > clock.now() - SECOND) return false;
    const pods = await within(clock, SECOND / 2, cluster.pods.on(this.nodeName)).catch(() => undefined);
    return !!pods && uids.some((uid) => !pods.some((pod) => pod.uid === uid && !pod.graceEndsAt));
  }

  /** A pod that another invocation has released would pass for one with no owner, while the node's watch is behind. */
  private async learnOfReleases(pods: readonly PodView[]): Promise<void> {
    const { tracker, clock } = this.job;
    const isUnhashed = ({ labels, owner }: PodView): boolean =>
      !labels[HASH_LABEL] && (!owner || owner.kind === "ReplicaSet");
    const found = pods.filter((pod) => isUnhashed(pod) && !this.unhashed.has(pod.uid));
    const marks = found.length > 0 && tracker.latest && marksOf(tracker.latest);
    if (marks && found.some(({ uid }) => !marks.released?.[uid])) await tracker.findAsOf(clock.now());
    for (const { uid } of found) this.unhashed.add(uid);
  }

  private circumstances(kubeletDead: boolean): Circumstances {
    const { clock, settings } = this.job;
    return {
      now: clock.now(),
      kubeletDead,
      waitForJobs: settings.waitForJobs,
      neverFinishes: this.neverFinishes,
    };
  }

  private send(move: Move, plan: Plan & { budgets: BudgetView[] }): void {
    const { clock, cluster, scope } = this.job;
    const { pod, how, graceSeconds } = move;
    const onAnswer = this.planner.sent(move, plan.budgets, clock.now());
    const release = this.ration.sent(move, clock.now());
    const note = plan.holding.find((held) => held.pod === pod);
    const request = cluster.pods[how](pod, graceSeconds).then((outcome) => {
      this.inFlight.delete(request);
      release();
      onAnswer(outcome, clock.now());
      scope.wake();
      if (outcome.kind !== "accepted") return;
      this.onEvicted(pod);
      const fields = { pod: nameOf(pod), graceSeconds };
      if (how === "evict") {
        noteSpared(this.job, [pod]);
        this.job.log.info(`Evicted pod ${nameOf(pod)}`, fields);
      } else {
        const why = note ? describeBlocker(note.blocker) : `pod ${nameOf(pod)}`;
        this.forced.set(pod.uid, { pod, why });
        updateTally(this.job.lock, (tally) => withForced(tally, nameOf(pod)));
        this.job.log.warn(`Deleted, as time is running out: ${why}`, fields);
      }
      const losses = lossesOf(pod);
      if (losses.length > 0) this.warnOnce(pod, `Pod ${nameOf(pod)} ${losses.join(" and ")}`);
    });
    this.inFlight.add(request);
  }

  private warnOnce(pod: PodView, message: string): void {
    if (!this.warned.has(message)) this.job.log.warn(message, { pod: nameOf(pod) });
    this.warned.add(message);
  }

  /** Only speed rests on these. The API server enforces a budget that we cannot see, and the planner then retries. */
  private async budgetsFor(pods: readonly PodView[], kubeletDead: boolean): Promise<BudgetView[]> {
    const { cluster, clock, scope } = this.job;
    const toEvict = pods.filter((pod) => ["evict", "defer"].includes(this.judge(pod, kubeletDead).action));
    const namespaces = new Set(toEvict.map((pod) => pod.namespace));
    for (const [namespace, live] of this.budgets) {
      if (namespaces.has(namespace)) continue;
      live.stop();
      this.budgets.delete(namespace);
    }
    const lists = [...namespaces].map((namespace) => {
      const live = getOrAdd(this.budgets, namespace, () => cluster.pods.followBudgetsIn(namespace, scope));
      return live.read().catch(() => []);
    });
    return (await within(clock, BUDGET_LIST_MS, Promise.all(lists)))?.flat() ?? [];
  }
}
