import { plannedWait } from "../../model/blocker.ts";
import { WORK } from "../../model/work.ts";
import { MovedWorkloads } from "../../rollout/moved-workloads.ts";
import { servingAmong, titleOf } from "../../rollout/moves.ts";
import { movingIn, type Stage } from "../stage.ts";

/**
 * In a roll-out, holds the hook until what was moved is Ready again. A warming node has moved nothing that served.
 * It comes after the other stages that keep pods, to see which they give up.
 */
export const movedWorkloads: Stage = {
  reads: "The instance refresh",

  start(job) {
    if (WORK[job.work].hurried) return {};
    const moved = new MovedWorkloads(job);
    return {
      async onBegun({ node, toEvict, terms, wakeAt }) {
        if (terms.urgent) return;
        await moved.prepare(node, toEvict);
        if (!terms.kubeletDead) await moved.stopIfStalled(node, toEvict, wakeAt);
      },
      keeps: ({ node, toEvict, wakeAt }, kept) => moved.keep(node, toEvict, kept, wakeAt),
      async afterEmpty({ terms, wakeAt }) {
        const next = terms.kubeletDead ? undefined : await moved.pending();
        if (next?.wakeAt) wakeAt(next.wakeAt);
        return next?.blockers ?? [];
      },
    };
  },

  async forecast(scene) {
    const { group, cloud, kubeletDead } = scene;
    const names = servingAmong(movingIn(scene)).map(({ workload }) => titleOf(workload));
    const awaited = names.length > 0 && !kubeletDead && group && (await cloud.refreshes.running(group.name));
    return awaited ? names.map((subject) => plannedWait({ kind: "moved-pods", subject })) : [];
  },
};
