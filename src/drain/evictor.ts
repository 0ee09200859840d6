import { SECOND, within } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import { describeBlocker } from "../model/blocker.ts";
import type { Live } from "../model/cluster.ts";
import { type BudgetView, nameOf, type PodView } from "../model/pod.ts";
import { annotationWarnings } from "../policy/annotations.ts";
import { leavingSiblings } from "../policy/crowd.ts";
import { type Hold, isProbe, type Move, type Plan, Planner, type Situation } from "../policy/planner.ts";
import { Ration } from "../policy/ration.ts";
import { type Circumstances, lossesOf, type Verdict } from "../policy/rules.ts";
import { updateTally, withForced } from "../state/tally.ts";
import type { Needs } from "../worker/job.ts";
import { Schedule } from "./schedule.ts";
import type { Kept, Pass } from "./stage.ts";
import { Templates } from "./templates.ts";
import type { Terms } from "./terms.ts";

const BUDGET_LIST_MS = 2 * SECOND;

type Evicting = Needs<"cluster" | "confirm" | "lock">;
type Rules = Terms & Pick<Situation, "slotOf" | "holdOn">;

const isInVain = ({ how, pod, budget }: Move): boolean => how === "evict" && isProbe(pod, budget);

/** Watches one node's pods and their budgets, and carries out what the planner decides. */
export class Evictor {
  /** Pods that were deleted past a refusal, with the refusal. */
  readonly forced = new Map<string, { pod: PodView; why: string }>();
  private readonly planner = new Planner();
  private readonly ration: Ration;
  private readonly templates: Templates;
  private readonly schedule: Schedule;
  private readonly pods: Live<PodView>;
  private readonly budgets = new Map<string, Live<BudgetView>>();
  private readonly inFlight = new Set<Promise<void>>();
  private readonly warned = new Set<string>();

  constructor(
    private readonly job: Evicting,
    readonly nodeName: string,
  ) {
    const { maxConcurrentDrains, maxGroupDrains } = job.settings;
    const leaving = leavingSiblings(job).length + 1;
    this.ration = new Ration(Math.min(leaving, maxConcurrentDrains || leaving, maxGroupDrains || leaving));
    this.templates = new Templates(job);
    this.schedule = new Schedule(job);
    this.pods = job.cluster.pods.followOn(nodeName, job.scope);
  }

  read(): Promise<PodView[]> {
    return this.pods.read();
  }

  reload(): Promise<PodView[]> {
    return this.pods.reload();
  }

  judge(pod: PodView, kubeletDead: boolean): Verdict {
    return this.planner.judge(pod, this.circumstances(kubeletDead));
  }

  /** What the stages and the planner go by in one pass. `holding` says that the last pass kept some pod back. */
  async survey(
    terms: Terms,
    holding: boolean,
    wakeAt: Pass["wakeAt"],
  ): Promise<Pick<Pass, "pods" | "toEvict" | "slotOf" | "isGoing">> {
    const [retryAt, budgets] = await Promise.all([
      this.templates.learn(await this.read()),
      this.budgetsFor(await this.read(), terms.kubeletDead),
    ]);
    const pods = await this.read();
    const here = pods.filter((pod) => this.judge(pod, terms.kubeletDead).action !== "leave");
    const toEvict = here.filter((pod) => !pod.graceEndsAt);
    for (const pod of toEvict) for (const warning of annotationWarnings(pod)) this.warnOnce(pod, warning);
    const forcedOut = [...this.forced.values()].flatMap(({ pod }) =>
      here.some(({ uid }) => uid === pod.uid) ? [] : { ...pod, graceEndsAt: terms.deadline },
    );
    const { slotOf, lookAt } = await this.schedule.read(
      this.nodeName,
      [...here, ...forcedOut],
      budgets,
      terms,
      holding,
    );
    for (const time of [retryAt, lookAt]) if (time) wakeAt(time);
    return { pods, toEvict, slotOf, isGoing: (pod) => !!pod.graceEndsAt || this.planner.maySoonGo(pod) };
  }

  /** Decides, and sends nothing. */
  async plan(rules: Rules): Promise<Plan & { budgets: BudgetView[] }> {
    const budgets = await this.budgetsFor(await this.read(), rules.kubeletDead);
    const pods = await this.read();
    const situation = { ...rules, ...this.circumstances(rules.kubeletDead), listedAt: this.pods.listedAt() };
    return { ...this.planner.plan(pods, budgets, situation), budgets };
  }

  /** Sends the evictions that `vet` lets through, without waiting for their answers. */
  async advance(given: Rules, vet: (pods: PodView[]) => Promise<Kept>): Promise<Plan> {
    const { clock, scope } = this.job;
    const kept = new Map<string, Hold>();
    const rules = { ...given, holdOn: (pod: PodView) => kept.get(pod.uid) ?? given.holdOn(pod) };
    const vetted = new Set<string>();
    const isCleared = (move: Move): boolean => vetted.has(move.pod.uid) || isInVain(move);
    let plan = await this.plan(rules);
    if (plan.needsList) {
      await this.reload();
      plan = await this.plan(rules);
    }
    const plannedAt = clock.now();
    // A pod that is kept back can make way for another, under its budget or in a later tier.
    while (!plan.moves.every(isCleared)) {
      const pods = plan.moves.flatMap((move) => (isInVain(move) ? [] : move.pod));
      const held = await vet(pods);
      for (const { uid } of pods) vetted.add(uid);
      for (const [uid, hold] of held) kept.set(uid, hold);
      if (held.size > 0) plan = await this.plan(rules);
    }
    if (plan.moves.length > 0) {
      await this.job.confirm();
      if (clock.now() - plannedAt > SECOND / 10) plan = await this.plan(rules);
      if (!plan.moves.every(isCleared)) scope.wake();
      const { moves, wakeAt } = this.ration.allow(plan.moves.filter(isCleared), clock.now());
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

  private circumstances(kubeletDead: boolean): Circumstances {
    const { clock, settings } = this.job;
    return {
      now: clock.now(),
      kubeletDead,
      waitForJobs: settings.waitForJobs,
      neverFinishes: this.templates.neverFinishes,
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
      const fields = { pod: nameOf(pod), graceSeconds };
      if (how === "evict") this.job.log.info(`Evicted pod ${nameOf(pod)}`, fields);
      else {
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
