import { SECOND } from "../../base/clock.ts";
import { type Blocker, traitsOf } from "../../model/blocker.ts";
import type { Live } from "../../model/cluster.ts";
import type { LeaseView } from "../../model/lease.ts";
import type { PodView } from "../../model/pod.ts";
import { leavingSiblings } from "../../policy/crowd.ts";
import type { Hold } from "../../policy/planner.ts";
import { latestExit, START_MS } from "../../policy/timetable.ts";
import { marksOf } from "../../state/marks.ts";
import type { Needs } from "../../worker/job.ts";
import { type Kept, keepAll, type Pass, type Stage, type StageRun } from "../stage.ts";

const SPREAD_PER_SIBLING_MS = 30;

/**
 * A place among MAX_CONCURRENT_DRAINS. Each place is a Lease that belongs to an instance, not to an invocation,
 * so a drain keeps it through crashes and hand-overs.
 */
export const turn: Stage = {
  reads: "The turns",
  start: (job) => new Turn(job),
  async forecast({ settings: { maxConcurrentDrains: limit } }) {
    return limit ? [{ kind: "turn", reason: `its turn, should MAX_CONCURRENT_DRAINS=${limit} be reached` }] : [];
  },
};

class Turn implements StageRun {
  private mine: LeaseView | undefined;
  private taken: Live<LeaseView> | undefined;
  private tryAt: number | undefined;
  /** An earlier invocation, or a write whose answer was lost, may have left it a turn. */
  private mayHold = true;
  private movedAt: number;

  constructor(private readonly job: Needs<"cluster" | "random">) {
    this.movedAt = job.clock.now();
  }

  expectsToHold(): boolean {
    return !!this.job.settings.maxConcurrentDrains;
  }

  async beforeBegin(pass: Pass): Promise<Hold | undefined> {
    const { node, terms, wakeAt } = pass;
    if (marksOf(node).leaving?.begun) return undefined;
    const hold = await this.wait(pass);
    if (!hold || hold.firm) return hold;
    // At the deadline the machine goes, turn or no turn. Its pods still wait for their own latest start.
    wakeAt(latestExit(terms));
    return this.job.clock.now() < latestExit(terms) ? hold : undefined;
  }

  async beforeEvicting(pass: Pass, pods: readonly PodView[]): Promise<Kept> {
    return keepAll(pods, pass.terms.urgent ? undefined : await this.wait(pass));
  }

  /** An idle drain gives up its turn, and asks for another when it has a pod to evict. */
  async afterEvicting({ wakeAt }: Pass, blockers: readonly Blocker[]): Promise<void> {
    const { settings, clock } = this.job;
    if (!settings.maxConcurrentDrains || blockers.length === 0) return;
    const moving = blockers.some((blocker) => traitsOf(blocker).pod === "leaving" || blocker.kind === "pre-drain");
    if (moving) this.movedAt = clock.now();
    const onlyWork = blockers.every(({ kind }) => kind === "work" || kind === "tier" || kind === "paused");
    // A budget that waits for a moved pod to start is the drain at work.
    const idleAt = onlyWork ? 0 : this.movedAt + START_MS;
    if (moving || !this.mayHold) return;
    if (clock.now() < idleAt) return wakeAt(idleAt);
    await this.tidy().catch(() => wakeAt(clock.now() + 5 * SECOND));
  }

  private async wait({ wakeAt }: Pass): Promise<Hold | undefined> {
    const { settings, group } = this.job;
    const limit = settings.maxConcurrentDrains;
    if (!limit || this.mine || (await this.take(limit, wakeAt))) return undefined;
    return { kind: "turn", limit, firm: group.retainsOnAbandon };
  }

  private async take(limit: number, wakeAt: Pass["wakeAt"]): Promise<boolean> {
    const { cluster, clock, random, scope, instanceId } = this.job;
    this.taken ??= cluster.leases.followKind("turn", scope);
    const taken = await this.taken.read();
    this.mine = taken.find(({ holder }) => holder === instanceId);
    if (!this.mine) {
      if (taken.length >= limit) {
        this.tryAt = undefined;
        return false;
      }
      // All who wait see a place come free at the same moment; spread out, most see it taken before they ask.
      this.tryAt ??= clock.now() + Math.floor(random() * leavingSiblings(this.job).length * SPREAD_PER_SIBLING_MS);
      if (clock.now() < this.tryAt) {
        wakeAt(this.tryAt);
        return false;
      }
      const name = Array.from({ length: limit }, (_, at) => `turn-${at}`).find((each) =>
        taken.every((lease) => lease.name !== each),
      );
      this.mayHold = true;
      this.mine = await cluster.leases.write({
        name: name ?? "",
        kind: "turn",
        holder: instanceId,
        renewedAt: clock.now(),
      });
    }
    if (!this.mine) {
      wakeAt(clock.now() + SECOND);
      return false;
    }
    this.taken.stop();
    this.taken = undefined;
    this.tryAt = undefined;
    this.mayHold = true;
    this.movedAt = clock.now();
    return true;
  }

  async tidy(): Promise<void> {
    const { settings, cluster, instanceId } = this.job;
    if (!settings.maxConcurrentDrains) return;
    const held = this.mine
      ? [this.mine]
      : (await cluster.leases.all()).filter((lease) => lease.kind === "turn" && lease.holder === instanceId);
    this.mine = undefined;
    for (const lease of held) await cluster.leases.remove(lease);
    this.mayHold = false;
  }
}
