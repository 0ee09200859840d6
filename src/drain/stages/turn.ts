import { SECOND } from "../../base/clock.ts";
import type { LeaseView } from "../../kubernetes/leases.ts";
import type { Live } from "../../kubernetes/live.ts";
import type { Job, Wait } from "../../worker/job.ts";
import { wait } from "../../worker/job.ts";
import { leavingSiblings } from "./siblings.ts";

const SPREAD_PER_SIBLING_MS = 30;

/**
 * A place among MAX_CONCURRENT_DRAINS. Each place is a Lease that belongs to an instance, not to an invocation,
 * so a drain keeps it through crashes and hand-overs.
 */
export class Turn {
  private mine: LeaseView | undefined;
  private taken: Live<LeaseView> | undefined;
  private tryAt: number | undefined;
  private readonly job: Job;

  constructor(job: Job) {
    this.job = job;
  }

  async take(): Promise<Wait | undefined> {
    const { rt, scope, instanceId } = this.job;
    const limit = rt.settings.maxConcurrentDrains;
    if (!limit || this.mine) return undefined;
    this.taken ??= rt.cluster.leases.followKind("turn", scope);
    const taken = await this.taken.read();
    const blocker = `its turn (MAX_CONCURRENT_DRAINS is ${limit})`;
    this.mine = taken.find(({ holder }) => holder === instanceId);
    if (!this.mine) {
      if (taken.length >= limit) {
        this.tryAt = undefined;
        return wait(blocker);
      }
      // All who wait see a place come free at the same moment; spread out, most see it taken before they ask.
      this.tryAt ??=
        rt.clock.now() + Math.floor(rt.random() * leavingSiblings(this.job).length * SPREAD_PER_SIBLING_MS);
      if (rt.clock.now() < this.tryAt) return wait(blocker, this.tryAt);
      const name = Array.from({ length: limit }, (_, at) => `turn-${at}`).find((each) =>
        taken.every((lease) => lease.name !== each),
      );
      this.mine = await rt.cluster.leases.write({
        name: name ?? "",
        kind: "turn",
        holder: instanceId,
        renewedAt: rt.clock.now(),
      });
      if (!this.mine) return wait(blocker, rt.clock.now() + SECOND);
    }
    this.taken.stop();
    return undefined;
  }

  async release(): Promise<void> {
    const { rt, instanceId } = this.job;
    if (!rt.settings.maxConcurrentDrains) return;
    const held = this.mine
      ? [this.mine]
      : (await rt.cluster.leases.all()).filter((lease) => lease.kind === "turn" && lease.holder === instanceId);
    for (const lease of held) await rt.cluster.leases.remove(lease);
  }
}
