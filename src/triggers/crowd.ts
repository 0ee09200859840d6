import { SECOND, sleep, within } from "../base/clock.ts";
import { isThrottled } from "../base/errors.ts";
import type { Group } from "../model/group.ts";
import { isHeld, type LeaseView } from "../model/lease.ts";
import { COUNT_AFTER_MS, isCrowd, waitingIn } from "../policy/crowd.ts";
import { workRecordOf } from "../state/work-record.ts";
import type { Observer } from "../worker/runtime.ts";

/** So many can begin at once without emptying Auto Scaling's bucket. */
const AT_ONCE = 16;
/** A crowd's invocations have all begun by then, unless it is of many hundreds. */
const BEGINS_WITHIN_MS = 45 * SECOND;

/** By group, how many instances have just begun to wait, going by the Leases of the first of them. */
function arrivals(leases: LeaseView[], now: number): Map<string, number> {
  const byGroup = new Map<string, number>();
  for (const record of leases.filter((lease) => isHeld(lease, now)).map(workRecordOf)) {
    if (!record || now - Date.parse(record.since) > BEGINS_WITHIN_MS) continue;
    byGroup.set(record.group, Math.max(byGroup.get(record.group) ?? 0, Number(record.waiting) || 1));
  }
  return byGroup;
}

/** Only the pace rests on these, so a cluster that is away is not waited for. */
async function leasesSoon({ clock, cluster }: Observer): Promise<LeaseView[]> {
  await sleep(clock, COUNT_AFTER_MS);
  return (await within(clock, 2 * SECOND, cluster.leases.all()).catch(() => undefined)) ?? [];
}

/**
 * Tells the pace how many invocations share the account's limits. Asking AWS would use up what is short, so the first
 * instance of each group goes ahead and notes its group's count on its Lease, and the others read those a moment later.
 */
export async function joinCrowd(rt: Observer, group: Group, instanceId: string): Promise<void> {
  const { clock, cluster, pace } = rt;
  const startedAt = clock.now();
  const waiting = waitingIn(group);
  const place = waiting.indexOf(instanceId);
  if (place < 0 || !isCrowd(group)) return;
  const count = async (): Promise<void> => {
    // This opens the connection, which takes a cold function about as long as the wait.
    void cluster.leases.named(instanceId).catch(() => {});
    const counts = arrivals(await leasesSoon(rt), clock.now()).set(group.name, waiting.length);
    const size = [...counts.values()].reduce((sum, count) => sum + count);
    pace.join(size, startedAt, { index: place, of: waiting.length });
  };
  const counted = count();
  if (place > 0) await counted;
}

/**
 * For the sweep: the groups whose instances look unattended only because their invocations are taking turns to begin.
 * Working on those too would double the calls that they are waiting to make.
 */
export async function groupsTakingTurns(rt: Observer, unattended: number): Promise<Set<string>> {
  if (unattended <= AT_ONCE) return new Set();
  const counts = arrivals(await leasesSoon(rt), rt.clock.now());
  return new Set([...counts].flatMap(([group, count]) => (count > 1 ? group : [])));
}

/** Being throttled is no failure: `work` is begun again, at the pace's spacing, for as long as there is time. */
export async function outlastThrottling<T>(rt: Observer, until: number, work: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!isThrottled(error) || rt.clock.now() >= until) throw error;
    }
  }
}
