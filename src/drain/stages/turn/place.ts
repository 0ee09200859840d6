import { SECOND } from "../../../base/clock.ts";
import type { Settings } from "../../../config/settings.ts";
import type { Live } from "../../../model/cluster.ts";
import type { LeaseView } from "../../../model/lease.ts";
import { leavingSiblings } from "../../../policy/crowd.ts";
import { leaseNameFor } from "../../../state/stored.ts";
import type { Needs } from "../../../worker/job.ts";
import type { Pass } from "../../stage.ts";

const SPREAD_PER_SIBLING_MS = 30;

/** A limit on drains. Its places are the Leases `PREFIX-0`, `PREFIX-1` and so on. */
export interface Limit {
  setting: string;
  limit: number;
  prefix: string;
}

/** The group's comes first, so that a drain which waits for its own group takes no place from the others. */
export function limitsOn({ maxGroupDrains, maxConcurrentDrains }: Settings, group: string): Limit[] {
  const limits = [
    { setting: "the group's max-concurrent-drains", limit: maxGroupDrains, prefix: leaseNameFor("turn", group) },
    { setting: "MAX_CONCURRENT_DRAINS", limit: maxConcurrentDrains, prefix: "turn" },
  ];
  return limits.filter((each): each is Limit => !!each.limit);
}

/** One drain's place under one limit. */
export class Place {
  /** An earlier invocation, or a write whose answer was lost, may have left it a place. */
  mayBeHeld = true;
  takenAt = 0;
  /** It has a place, or saw a free one when it last looked. */
  hasRoom = false;
  private mine: LeaseView | undefined;
  private taken: Live<LeaseView> | undefined;
  private tryAt: number | undefined;

  constructor(
    private readonly job: Needs<"cluster" | "random">,
    readonly under: Limit,
  ) {}

  async take(wakeAt: Pass["wakeAt"]): Promise<boolean> {
    if (this.mine) return true;
    const { cluster, clock, random, scope, instanceId } = this.job;
    const { limit, prefix } = this.under;
    this.taken ??= cluster.leases.followKind("turn", scope);
    const taken = this.amongOurs(await this.taken.read());
    this.mine = taken.find(({ holder }) => holder === instanceId);
    this.hasRoom = !!this.mine || taken.length < limit;
    if (!this.mine) {
      if (!this.hasRoom) {
        this.tryAt = undefined;
        return false;
      }
      // All who wait see a place come free at the same moment; spread out, most see it taken before they ask.
      this.tryAt ??= clock.now() + Math.floor(random() * leavingSiblings(this.job).length * SPREAD_PER_SIBLING_MS);
      if (clock.now() < this.tryAt) {
        wakeAt(this.tryAt);
        return false;
      }
      const name = Array.from({ length: limit }, (_, at) => `${prefix}-${at}`).find((each) =>
        taken.every((lease) => lease.name !== each),
      );
      this.mayBeHeld = true;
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
    this.mayBeHeld = true;
    this.takenAt = clock.now();
    return true;
  }

  async giveUp(): Promise<void> {
    const { cluster, instanceId } = this.job;
    const held = this.mine
      ? [this.mine]
      : this.amongOurs(await cluster.leases.all()).filter(({ holder }) => holder === instanceId);
    this.mine = undefined;
    this.hasRoom = false;
    for (const lease of held) await cluster.leases.remove(lease);
    this.mayBeHeld = false;
  }

  private amongOurs(leases: readonly LeaseView[]): LeaseView[] {
    return leases.filter(({ kind, name }) => kind === "turn" && name.replace(/-\d+$/, "") === this.under.prefix);
  }
}
