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

/** They are stored before their deletion, so that nobody takes the empty node for one that was drained in good order. */
export async function noteCutOff({ clock, lock }: Needs<"lock">, uids: readonly string[]): Promise<void> {
  const { cutOff = [] } = lock.noted;
  if (uids.some((uid) => !cutOff.includes(uid)))
    await within(clock, SECOND, lock.store({ cutOff: unique([...cutOff, ...uids]) })).catch(() => {});
}

/** Their deletion has failed or was never sent, and it is no longer needed. */
export function noteSpared({ lock }: Needs<"lock">, pods: readonly PodView[]): void {
  const { cutOff = [] } = lock.noted;
  const left = cutOff.filter((uid) => !pods.some((pod) => pod.uid === uid));
  if (left.length < cutOff.length) lock.note({ cutOff: left.length > 0 ? left : undefined });
}
