// What a later invocation could not tell from the node's pods, and so must find on the Lease.
import { SECOND, within } from "../base/clock.ts";
import { unique } from "../base/collections.ts";
import type { PodView } from "../model/pod.ts";
import type { Lineage } from "../policy/lineage.ts";
import type { Plan } from "../policy/planner.ts";
import type { Needs } from "../worker/job.ts";

/** Or each invocation would chase them anew. */
export function noteReturned({ lock }: Needs<"lock">, { staying }: Plan, lineage: Lineage): void {
  const returned = staying.flatMap(({ pod }) => (pod.ignoresCordon && lineage.keepsReturning(pod) ? pod.uid : []));
  if (returned.some((uid) => !lock.noted.returned?.includes(uid))) lock.note({ returned });
}

/**
 * The `doomed` are stored before their deletion, so that nobody takes the empty node for one that was drained in good
 * order. One whose deletion has failed is struck off again if it `isSpared`, by more time for the drain.
 */
export async function noteCutOff(
  { clock, lock }: Needs<"lock">,
  { holding }: Plan,
  doomed: readonly string[],
  isSpared: (pod: PodView) => boolean,
): Promise<void> {
  const { cutOff = [] } = lock.noted;
  const left = cutOff.filter((uid) => !holding.some(({ pod }) => pod.uid === uid && !pod.graceEndsAt && isSpared(pod)));
  if (doomed.some((uid) => !cutOff.includes(uid)))
    await within(clock, SECOND, lock.store({ cutOff: unique([...left, ...doomed]) })).catch(() => {});
  else if (left.length < cutOff.length) lock.note({ cutOff: left.length > 0 ? left : undefined });
}

/** Its budget has opened before its deletion was sent. */
export function noteEvicted({ lock }: Needs<"lock">, { uid }: PodView): void {
  const { cutOff } = lock.noted;
  if (cutOff?.includes(uid))
    lock.note({ cutOff: cutOff.length > 1 ? cutOff.filter((each) => each !== uid) : undefined });
}
