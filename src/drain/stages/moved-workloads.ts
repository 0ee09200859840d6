import { plannedWait } from "../../model/blocker.ts";
import { WORK } from "../../model/work.ts";
import { MovedWorkloads, workloadsOf } from "../../rollout/moved-workloads.ts";
import { movingIn, type Stage } from "../stage.ts";
/** In a roll-out, holds the hook until what was moved is Ready again. A warming node has moved nothing that served. */
export const movedWorkloads: Stage = {
  reads: "The instance refresh",

  start(job) {
    if (WORK[job.work].hurried) return {};
    const moved = new MovedWorkloads(job);
    return {
      onBegun: ({ node, toEvict, terms }) => (terms.urgent ? undefined : moved.prepare(node, toEvict)),
      onStalled: () => moved.stopIfStalled(),
      async afterEmpty({ terms, wakeAt }) {
        const next = terms.kubeletDead ? undefined : await moved.pending();
        if (next?.wakeAt) wakeAt(next.wakeAt);
        return next?.blockers ?? [];
      },
    };
  },

  async forecast(scene) {
    const { group, cloud, kubeletDead } = scene;
    const names = [...workloadsOf(movingIn(scene)).keys()];
    const awaited = names.length > 0 && !kubeletDead && group && (await cloud.refreshes.running(group.name));
    return awaited ? names.map((subject) => plannedWait({ kind: "moved-pods", subject })) : [];
  },
};
