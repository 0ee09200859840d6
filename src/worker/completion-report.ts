import { SECOND } from "../base/clock.ts";
import { firstFew } from "../base/text.ts";
import { packNotes } from "../kubernetes/node-events.ts";
import type { Complete, Job } from "./job.ts";

/** Tells of a hook that we completed. Only one invocation can complete it, so each of these goes out once. */
export function reportCompletion(job: Job, { result, reason, pods = [], forced = false }: Complete): void {
  const { rt, work, instanceId, group, tracker, times, log } = job;
  const abandoned = result === "ABANDON";
  const troubled = abandoned || pods.length > 0;
  const seconds = (rt.clock.now() - times.since) / SECOND;
  log[troubled ? "warn" : "info"](`Completed with ${result}: ${reason}`, {
    result,
    seconds,
    ...(pods.length > 0 && { pods }),
  });

  const launching = work === "launch" || work === "warm-up";
  const ending = abandoned ? "Abandoned" : forced ? "Forced" : "Completed";
  for (const note of packNotes(`${result}: ${reason}`, pods)) {
    rt.postEvent(tracker.latest, {
      type: troubled ? "Warning" : "Normal",
      reason: `${launching ? "Launch" : "Drain"}${ending}`,
      note,
    });
  }

  if (rt.settings.dryRun || work === "warm-up" || work === "discard") return;
  const context = { instanceId, group: group.name, node: tracker.latest?.name };
  if (launching) {
    rt.measure({ Launches: 1, LaunchesAbandoned: Number(abandoned) }, context);
    return;
  }
  rt.measure(
    { Drains: 1, DrainDuration: seconds, DrainsAbandoned: Number(abandoned), DrainsForced: Number(forced) },
    context,
  );
  if (abandoned) {
    const what = `${tracker.latest?.name ?? "The node"} (${instanceId}, group ${group.name})`;
    rt.notify("A drain was abandoned", `${what}: ${firstFew([reason, ...pods], 10)}`);
  }
}
