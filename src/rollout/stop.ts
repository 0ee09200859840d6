import { iso } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { clip } from "../base/text.ts";
import { changeGroupRecord } from "../state/group-record.ts";
import type { Needs } from "../worker/job.ts";

export type Stopper = Needs<"cloud" | "cluster" | "tracker" | "lock" | "measure" | "postEvent" | "notify">;

/** Cancels the group's refresh, if one runs, and puts the reason on record. Never throws. */
export async function stopRollOut(job: Stopper, why: string): Promise<void> {
  const { measure, postEvent, notify, group, log, tracker, lock } = job;
  const { cloud, cluster, clock } = job;
  const reason = clip(why, 1000);
  try {
    const id = await cloud.refreshes.running(group.name).catch(() => lock.noted.refresh);
    if (!id) return;
    // Recorded first, so that the sweep repeats the cancellation should it fail here.
    const stoppedRefresh = { id, reason, at: iso(clock.now()) };
    const first = await changeGroupRecord(cluster.leases, group.name, clock.now(), (record) =>
      record.stoppedRefresh?.id === id ? undefined : { stoppedRefresh },
    ).then(Boolean, () => undefined);
    const announce = (): void => {
      const note = `Stopped instance refresh ${id} of group ${group.name}: ${reason}`;
      log.error(note, { refresh: id });
      measure({ RollOutsStopped: 1 }, { group: group.name });
      postEvent(tracker.latest, { type: "Warning", reason: "RollOutStopped", note });
      notify("A roll-out was stopped", note);
    };
    if (first) announce();
    if ((await cloud.refreshes.cancel(group.name)) && first === undefined) announce();
  } catch (error) {
    log.error(`Could not cancel the instance refresh: ${messageOf(error)}`);
  }
}
