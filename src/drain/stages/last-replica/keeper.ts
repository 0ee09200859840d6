import { MINUTE, SECOND } from "../../../base/clock.ts";
import { mapLimited } from "../../../base/collections.ts";
import { isLasting } from "../../../base/errors.ts";
import { isHeld, type LeaseView } from "../../../model/lease.ts";
import type { PodView } from "../../../model/pod.ts";
import { familyOf, lastFirst } from "../../../policy/replicas.ts";
import { leaseNameFor } from "../../../state/stored.ts";
import type { Needs } from "../../../worker/job.ts";

/** Longer than an eviction can be in flight. */
const KEEPER_MS = MINUTE;
const TOUCH_AFTER_MS = 10 * SECOND;

/**
 * Where all of a workload's Ready pods are on nodes that are being drained, a Lease names the one that stays. The
 * first drain to ask names its own. A drain that lets its pod go for that one renews the Lease first. So once the Lease
 * has run out, no other pod is going, and the keeper can name one of those instead of waiting for nothing.
 */
export class Keepers {
  private readonly mine = new Map<string, LeaseView>();

  constructor(private readonly job: Needs<"cluster">) {}

  /** Whether `pod` is the one that stays. `trusted` are the Ready pods of other drains that could stay in its place. */
  async elect(pod: PodView, trusted: readonly PodView[]): Promise<boolean> {
    try {
      for (let races = 0; races < 3; races++) {
        const stays = await this.tryOnce(pod, trusted);
        if (stays !== undefined) return stays;
      }
      return true;
    } catch (error) {
      if (!isLasting(error)) throw error;
      // Every drain is refused alike, and comes to the same answer by name.
      return lastFirst([pod, ...trusted])[0] === pod;
    }
  }

  /** Before the keeper goes, so that no drain counts on it. */
  async resign(uid: string): Promise<void> {
    const lease = this.mine.get(uid);
    this.mine.delete(uid);
    if (!lease) return;
    const { leases } = this.job.cluster;
    const current = await leases.named(lease.name);
    if (current?.holder === uid) await leases.remove(current);
  }

  async tidy(): Promise<void> {
    await mapLimited([...this.mine.keys()], 10, (uid) => this.resign(uid));
  }

  /** `undefined` if another drain wrote first. */
  private async tryOnce(pod: PodView, trusted: readonly PodView[]): Promise<boolean | undefined> {
    const { cluster, clock } = this.job;
    const name = leaseNameFor("keeper", familyOf(pod));
    const seen = await cluster.leases.named(name);
    const now = clock.now();
    const named = [pod, ...trusted].find(({ uid }) => uid === seen?.holder);
    const keeper = named === pod && seen && !isHeld(seen, now) ? (trusted[0] ?? pod) : (named ?? pod);
    const stands = seen && keeper === named && (keeper === pod || now < seen.renewedAt + TOUCH_AFTER_MS);
    const content = { name, kind: "keeper", holder: keeper.uid, renewedAt: now, durationMs: KEEPER_MS } as const;
    const lease = stands ? seen : await cluster.leases.write(content, seen);
    if (lease && keeper === pod) this.mine.set(pod.uid, lease);
    return lease && keeper === pod;
  }
}
