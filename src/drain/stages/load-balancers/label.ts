import type { ClusterReader } from "../../../model/cluster.ts";
import { isLastHealthy, type Leaver } from "../../../policy/last-target.ts";
import { announceExit, type Edit, excludeFromBalancers, parseMarks } from "../../../state/marks.ts";
import type { Job } from "../../../worker/job.ts";
import { type Action, first } from "../../stage.ts";
import { OUTAGE_MS } from "./find.ts";
import type { Listing } from "./targets.ts";

export const LABEL = "the label that takes it out of load balancers";

/** By instance. */
export async function readLeavers(cluster: ClusterReader): Promise<Map<string, Leaver>> {
  const leavers = new Map<string, Leaver>();
  for (const { marks } of await cluster.peers.cordonedNodes()) {
    const { instanceId, leaving, exclusion } = parseMarks(marks) ?? {};
    if (!instanceId || !leaving) continue;
    leavers.set(instanceId, {
      instanceId,
      lettingGo: !!(leaving.exitAt || exclusion),
      begun: !!leaving.begun,
      interruptAt: Date.parse(leaving.interruptAt ?? "") || undefined,
    });
  }
  return leavers;
}

async function edit({ cluster, tracker, confirm }: Job, change: Edit): Promise<void> {
  const insistOnLabel = (leftOut: string, error: unknown): void => {
    if (leftOut.includes(LABEL)) throw error;
  };
  if (tracker.latest) await tracker.edit(cluster.nodes, tracker.latest, change, confirm, insistOnLabel);
}

/** It has the name of `leave`, so that the two never run at once. */
export const takeBackExit: Action = { what: LABEL, run: (job) => edit(job, announceExit(undefined)) };

/**
 * Where it counts on other targets, a node announces its exit and then looks once more. Of two that each count on the
 * other, at least one sees the other's announcement and takes its own back.
 */
export function leave(countsOnOthers: readonly Listing[]): Action {
  async function run(job: Job): Promise<void> {
    const { cluster, clock, instanceId } = job;
    if (countsOnOthers.length > 0) {
      await edit(job, announceExit(clock.now()));
      const leavers = await readLeavers(cluster);
      if (countsOnOthers.some(({ targets }) => isLastHealthy(instanceId, targets, leavers)))
        return edit(job, announceExit(undefined));
    }
    await edit(job, excludeFromBalancers(clock.now()));
  }
  return first("hook", { what: LABEL, run }, { atMost: OUTAGE_MS });
}
