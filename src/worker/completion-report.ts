import { SECOND } from "../base/clock.ts";
import { firstFew } from "../base/text.ts";
import { WORK } from "../model/work.ts";
import { packNotes } from "../policy/event-notes.ts";
import type { Complete, Job } from "./job.ts";

export function logCompletion({ log, clock, times }: Pick<Job, "log" | "clock" | "times">, verdict: Complete): number {
  const { result, reason, pods = [] } = verdict;
  const seconds = (clock.now() - times.since) / SECOND;
  const fields = { result, seconds, ...(pods.length > 0 && { pods }) };
  log[isTroubled(verdict) ? "warn" : "info"](`Completed with ${result}: ${reason}`, fields);
  return seconds;
}

const isTroubled = ({ result, pods }: Complete): boolean => result === "ABANDON" || !!pods?.length;

/** Tells of a hook that we completed. Only one invocation can complete it, so each of these goes out once. */
export function reportCompletion(job: Job, verdict: Complete): void {
  const { postEvent, measure, notify, work, instanceId, group, tracker } = job;
  const { result, reason, pods = [], forced = false } = verdict;
  const { on, task } = WORK[work];
  const abandoned = result === "ABANDON";
  const seconds = logCompletion(job, verdict);
  const ending = abandoned ? "Abandoned" : forced ? "Forced" : "Completed";
  for (const note of packNotes(`${result}: ${reason}`, pods)) {
    postEvent(tracker.latest, {
      type: isTroubled(verdict) ? "Warning" : "Normal",
      reason: `${on === "launch" ? "Launch" : "Drain"}${ending}`,
      note,
    });
  }

  const context = { instanceId, group: group.name, node: tracker.latest?.name };
  if (task === "gate") measure({ Launches: 1, LaunchesAbandoned: Number(abandoned) }, context);
  // Most instances that leave the pool are switched off, and would only water the figures down.
  if (task !== "drain" || (work === "discard" && !tracker.latest && !abandoned)) return;
  measure(
    { Drains: 1, DrainDuration: seconds, DrainsAbandoned: Number(abandoned), DrainsForced: Number(forced) },
    context,
  );
  if (abandoned) {
    const what = `${tracker.latest?.name ?? "The node"} (${instanceId}, group ${group.name})`;
    notify("A drain was abandoned", `${what}: ${firstFew([reason, ...pods], 10)}`);
  }
}
