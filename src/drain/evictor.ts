import { SECOND, within } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import { describeBlocker } from "../model/blocker.ts";
import type { Live } from "../model/cluster.ts";
import { type BudgetView, nameOf, type PodView } from "../model/pod.ts";
import { leavingSiblings } from "../policy/crowd.ts";
import { type Move, type Plan, Planner, type Situation } from "../policy/planner.ts";
import { Ration } from "../policy/ration.ts";
import { lossesOf, type Verdict } from "../policy/rules.ts";
import type { Needs } from "../worker/job.ts";

const BUDGET_LIST_MS = 2 * SECOND;

type Evicting = Needs<"cluster" | "confirm">;

/** Watches one node's pods and their budgets, and carries out what the planner decides. */
export class Evictor {
  /** Pods that were deleted past a refusal, with the refusal. */
  readonly forced = new Map<string, string>();
  private readonly planner = new Planner();
  private readonly ration: Ration;
  private readonly pods: Live<PodView>;
  private readonly budgets = new Map<string, Live<BudgetView>>();
  private readonly inFlight = new Set<Promise<void>>();
  private readonly warned = new Set<string>();

  constructor(
    private readonly job: Evicting,
    readonly nodeName: string,
  ) {
    const { maxConcurrentDrains } = job.settings;
    const leaving = leavingSiblings(job).length + 1;
    this.ration = new Ration(Math.min(leaving, maxConcurrentDrains || leaving));
    this.pods = job.cluster.pods.followOn(nodeName, job.scope);
  }

  read(): Promise<PodView[]> {
    return this.pods.read();
  }

  reload(): Promise<PodView[]> {
    return this.pods.reload();
  }

  judge(pod: PodView, kubeletDead: boolean): Verdict {
    const { clock, settings } = this.job;
    return this.planner.judge(pod, { now: clock.now(), kubeletDead, waitForJobs: settings.waitForJobs });
  }

  /** The pods that are still to be evicted, now or later. */
  toEvict(pods: readonly PodView[], kubeletDead: boolean): PodView[] {
    return pods.filter((pod) => ["evict", "defer"].includes(this.judge(pod, kubeletDead).action));
  }

  /** Decides, and sends nothing. */
  async plan(
    circumstances: Omit<Situation, "now" | "listedAt" | "waitForJobs">,
  ): Promise<Plan & { budgets: BudgetView[] }> {
    const { clock, settings } = this.job;
    const budgets = await this.budgetsFor(await this.read(), circumstances.kubeletDead);
    const pods = await this.read();
    const situation = {
      ...circumstances,
      now: clock.now(),
      listedAt: this.pods.listedAt(),
      waitForJobs: settings.waitForJobs,
    };
    const plan = this.planner.plan(pods, budgets, situation);
    const { moves, wakeAt } = this.ration.allow(plan.moves, situation, situation.now);
    return { ...plan, moves, wakeAt: Math.min(plan.wakeAt, wakeAt), budgets };
  }

  /** Sends the evictions that are due, without waiting for their answers. */
  async advance(circumstances: Parameters<Evictor["plan"]>[0]): Promise<Plan> {
    const { clock } = this.job;
    let plan = await this.plan(circumstances);
    if (plan.needsList) {
      await this.reload();
      plan = await this.plan(circumstances);
    }
    if (plan.moves.length > 0) {
      const plannedAt = clock.now();
      await this.job.confirm();
      if (clock.now() - plannedAt > SECOND / 10) plan = await this.plan(circumstances);
      for (const move of plan.moves) this.send(move, plan);
    }
    for (const { pod, reason, warn } of plan.staying)
      if (warn) this.warnOnce(pod, `Not waiting for pod ${nameOf(pod)} ${reason}`);
    return plan;
  }

  async answered(): Promise<void> {
    await Promise.all(this.inFlight);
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
        this.forced.set(pod.uid, why);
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
    const namespaces = new Set(this.toEvict(pods, kubeletDead).map((pod) => pod.namespace));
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
