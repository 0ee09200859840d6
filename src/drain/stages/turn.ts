import { SECOND } from "../../base/clock.ts";
import type { Live } from "../../model/cluster.ts";
import type { LeaseView } from "../../model/lease.ts";
import { leavingSiblings } from "../../policy/crowd.ts";
import type { Needs } from "../../worker/job.ts";
import type { Hold, Pass, Stage, StageRun } from "../stage.ts";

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

  constructor(private readonly job: Needs<"cluster" | "random">) {}

  expectsToHold(): boolean {
    return !!this.job.settings.maxConcurrentDrains;
  }

  async beforeBegin({ terms, wakeAt }: Pass): Promise<Hold | undefined> {
    const { settings, group, clock } = this.job;
    const limit = settings.maxConcurrentDrains;
    if (!limit || this.mine || (await this.take(limit, wakeAt))) return undefined;
    // At the deadline the machine goes, turn or no turn, so near it the due pods had better leave in good order.
    const yieldsAt = terms.deadline - (terms.deadline - terms.since) / 4;
    const firm = group.retainsOnAbandon || clock.now() < yieldsAt;
    if (firm && !group.retainsOnAbandon) wakeAt(yieldsAt);
    return { kind: "turn", limit, firm };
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
      this.mine = await cluster.leases.write({
        name: name ?? "",
        kind: "turn",
        holder: instanceId,
        renewedAt: clock.now(),
      });
    }
    if (this.mine) this.taken.stop();
    else wakeAt(clock.now() + SECOND);
    return !!this.mine;
  }

  async tidy(): Promise<void> {
    const { settings, cluster, instanceId } = this.job;
    if (!settings.maxConcurrentDrains) return;
    const held = this.mine
      ? [this.mine]
      : (await cluster.leases.all()).filter((lease) => lease.kind === "turn" && lease.holder === instanceId);
    for (const lease of held) await cluster.leases.remove(lease);
  }
}
