import { iso, MINUTE, SECOND, sleep } from "../../../base/clock.ts";
import { mapLimited } from "../../../base/collections.ts";
import type { Scope } from "../../../base/scope.ts";
import type { Blocker } from "../../../model/blocker.ts";
import type { TargetState, Targets } from "../../../model/load-balancer.ts";
import { leavingSiblings } from "../../../policy/crowd.ts";
import type { Needs } from "../../../worker/job.ts";
import { type ClusterBalancer, findBalancers } from "./find.ts";
import { OUTAGE_MS, Patience } from "./patience.ts";

/** How long a Network Load Balancer sends new connections to a deregistered target. No API shows when it has stopped. */
const LINGERS_MS = 2 * MINUTE + 5 * SECOND;
/** What a group's drains take of the account's 40 calls and ten a second. The controller needs the rest. */
const BURST = 24;
const SPACING_MS = 150;

export interface Exclusion {
  since: number;
  /** The node was out before this invocation looked, so a balancer that no longer lists it may just have dropped it. */
  unwatched: boolean;
}

/** Follows an instance out of the cluster's load balancers in the background, and wakes the drain on news. */
export class TargetWatch {
  /** Missing until they have been found. */
  balancers: ClusterBalancer[] | undefined;
  /** The latest answer of each. */
  readonly targets = new Map<ClusterBalancer, Targets>();
  /** How often all have been asked while the node is not excluded. */
  rounds = 0;
  /** The cluster has refused the label, so no controller is going to deregister the instance. */
  unlabelled = false;
  private exclusion: Exclusion | undefined;
  private begun = false;
  /** When each of those that linger sends its last new connection. */
  private readonly quietAt = new Map<ClusterBalancer, number>();
  private bucketEmptyAt = Number.NEGATIVE_INFINITY;
  private readonly patience: Patience;
  private readonly polls: Scope;

  /** Starts reading at once, so that the answer is there when the drain needs it. */
  constructor(private readonly job: Needs<"cloud" | "cluster" | "tracker" | "lock" | "random">) {
    this.patience = new Patience(job);
    this.polls = job.scope.child();
    // It fails only once the work has stopped.
    this.follow().catch(() => {});
  }

  begin(): void {
    if (!this.begun) this.polls.wake();
    this.begun = true;
  }

  excluded(exclusion: Exclusion): void {
    this.exclusion = exclusion;
    this.polls.wake();
  }

  get unknown(): Blocker {
    return { kind: "target-list", detail: this.patience.trouble };
  }

  stateIn(balancer: ClusterBalancer): TargetState | "unknown" | undefined {
    const targets = this.targets.get(balancer);
    return targets ? targets.get(this.job.instanceId) : "unknown";
  }

  /** Until when it may send the instance new connections. */
  sendsUntil(balancer: ClusterBalancer): number {
    const state = this.stateIn(balancer);
    if (state && state !== "draining") return Number.POSITIVE_INFINITY;
    return this.quietAt.get(balancer) ?? Number.NEGATIVE_INFINITY;
  }

  private async follow(): Promise<void> {
    const { clock, scope, tracker } = this.job;
    const balancers = await findBalancers(this.job, (await tracker.readMachine())?.vpcId, this.patience.attempt);
    this.balancers = balancers;
    if (balancers.length === 0) this.rounds++;
    scope.wake();
    const holding = () => balancers.filter((each) => this.stateIn(each));
    while (!this.begun && !this.polls.closed) await this.polls.waitUntil(clock.now() + MINUTE);

    const begunAt = clock.now();
    while (!this.polls.closed && holding().length > 0) {
      const { exclusion } = this;
      const unread = holding().filter((each) => !exclusion || this.stateIn(each) === "unknown");
      await mapLimited(unread, 5, (each) => this.read(each));
      if (!exclusion) this.rounds++;
      else if (unread.length === 0) await this.readUntilUnchanged(holding(), exclusion, begunAt);
      this.noteLastConnection(balancers);
      scope.wake();
      const waited = clock.now() - Math.max(begunAt, this.exclusion?.since ?? 0);
      await this.polls.waitUntil(clock.now() + Math.min(5 * SECOND, Math.max(SECOND / 2, waited / 10)));
    }
  }

  /** All must pass each stage, so asking about one that has not is enough. */
  private async readUntilUnchanged(holding: ClusterBalancer[], { since }: Exclusion, begunAt: number): Promise<void> {
    const { clock, log, scope } = this.job;
    const isDraining = (each: ClusterBalancer) => Number(this.stateIn(each) === "draining");
    for (const balancer of holding.sort((one, other) => isDraining(one) - isDraining(other))) {
      const wasDraining = isDraining(balancer);
      await this.read(balancer);
      // Whatever stopped our own calls has stopped the controller's too.
      const overdueAt = Math.max(Math.max(since, this.patience.troubleAt) + OUTAGE_MS, begunAt + MINUTE / 2);
      if (this.sendsUntil(balancer) === Number.POSITIVE_INFINITY && (this.unlabelled || clock.now() > overdueAt)) {
        log.warn(`Not waiting for ${balancer.title}: no controller has deregistered the instance`);
        this.targets.set(balancer, new Map());
      }
      if (this.stateIn(balancer) && isDraining(balancer) === wasDraining) return;
      scope.wake();
    }
  }

  private async read(balancer: ClusterBalancer): Promise<void> {
    const { cloud, clock, lock } = this.job;
    const before = this.stateIn(balancer);
    const targets = await this.patience.attempt(balancer.api, async () => {
      await this.pace();
      return cloud.loadBalancers.targetsOf(balancer);
    });
    this.targets.set(balancer, targets ?? new Map());
    const state = this.stateIn(balancer);
    if (!targets || !balancer.lingers || this.quietAt.has(balancer) || (state && state !== "draining")) return;
    if (before === "unknown" && !state && !this.exclusion?.unwatched) return;
    const noted = before === "unknown" ? Date.parse(lock.noted.lastConnectionAt ?? "") : Number.NaN;
    this.quietAt.set(balancer, noted || clock.now() + LINGERS_MS);
  }

  /** For the next invocation, which cannot see since when a target has been draining. */
  private noteLastConnection(balancers: readonly ClusterBalancer[]): void {
    const { clock, lock } = this.job;
    const lingering = balancers.filter(({ lingers }) => lingers);
    const last = Math.max(clock.now(), ...lingering.map((each) => this.sendsUntil(each)));
    if (lingering.length > 0 && Number.isFinite(last) && !lock.noted.lastConnectionAt)
      lock.note({ lastConnectionAt: iso(last) });
  }

  private async pace(): Promise<void> {
    const { clock, settings } = this.job;
    const leaving = leavingSiblings(this.job).length + 1;
    const spacing = SPACING_MS * Math.min(leaving, settings.maxConcurrentDrains || leaving);
    const now = clock.now();
    this.bucketEmptyAt = Math.max(this.bucketEmptyAt, now - Math.max(spacing, BURST * SPACING_MS)) + spacing;
    if (this.bucketEmptyAt > now) await sleep(clock, this.bucketEmptyAt - now);
  }
}
