import { SECOND, within } from "../base/clock.ts";
import { type Blocker, traitsOf } from "../model/blocker.ts";
import { outlivesDeadline } from "../model/group.ts";
import { LAST_CALL_MS } from "../policy/timetable.ts";
import type { Needs } from "../worker/job.ts";
import type { Reads } from "../worker/reads.ts";
import type { Terms } from "./terms.ts";

const KNOWN_FOR_MS = 10 * SECOND;

/**
 * Whether a pod that is still refused just before the deadline is deleted, so that it gets its signal before the machine
 * is switched off under it. Only where the group is known, as of now, not to keep it running.
 */
export async function lastCallFor(
  { cloud, clock, group, work }: Needs<"cloud">,
  reads: Reads,
  { force, deadline, overtime }: Terms,
  blockers: readonly Blocker[],
): Promise<boolean> {
  if (force || !(overtime || blockers.some((blocker) => traitsOf(blocker).pod === "blocked"))) return false;
  const from = deadline - LAST_CALL_MS - KNOWN_FOR_MS;
  if (clock.now() < from) {
    reads.wakeAt = Math.min(reads.wakeAt, from);
    return false;
  }
  const reading = reads.polled("the group", KNOWN_FOR_MS, () => cloud.groups.named(group.name));
  const current = await within(clock, SECOND, reading).catch(() => undefined);
  return !!current && !outlivesDeadline(current, work);
}
