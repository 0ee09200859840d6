import type { Hold } from "../../policy/planner.ts";
import { latestExit } from "../../policy/timetable.ts";
import { pausedWhat } from "../../state/controls.ts";
import type { Needs } from "../../worker/job.ts";
import { keepAll, type Pass, type Stage } from "../stage.ts";

/**
 * Holds everything while a person has paused the group. The deadline is then the hook's own limit, so the timetable
 * lets a pod go only when the machine would otherwise be taken from under it.
 */
export const pause: Stage = {
  reads: "The controls",
  forecast: async () => [],

  start({ times, clock, group }: Needs<"times">) {
    const holdOn = ({ terms }: Pass): Hold | undefined => {
      const { pause } = times.steering;
      if (!pause || terms.interrupted) return undefined;
      return { kind: "paused", subject: pausedWhat(pause), by: pause.by, firm: group.retainsOnAbandon };
    };
    return {
      expectsToHold: () => !!times.steering.pause,
      async beforeBegin(pass) {
        const hold = holdOn(pass);
        if (!hold || hold.firm) return hold;
        pass.wakeAt(latestExit(pass.terms));
        return clock.now() < latestExit(pass.terms) ? hold : undefined;
      },
      keeps: async (pass) => keepAll(pass.toEvict, holdOn(pass)),
      beforeEvicting: async (pass, pods) => keepAll(pods, holdOn(pass)),
    };
  },
};
