import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { isDaemonOrMirror, isLeaving, mayFinish, podsToMove } from "./pods.ts";
import type { Timetable } from "./timetable.ts";
import type { Truth } from "./truth.ts";
import { Waits } from "./waits.ts";

const INVARIANT = "11 (no wait outlasts its hope)";
const LOOK_EVERY_MS = 15 * SECOND;

/** No pod and no hook is held for more than a minute in which nothing that it could be waiting for can happen. */
export function noWaitIsHopeless(truth: Truth, timetable: Timetable) {
  const { world, settings } = truth;
  const { aws, clock, plan } = world;
  if (settings.dryRun || plan.obstacle || plan.groups.some(({ policy }) => policy)) return;
  // Between short invocations, nothing is at work for up to a minute.
  const limitMs = MINUTE + (plan.invocationSeconds < 200 ? MINUTE : 0);

  const follow = (action: LifecycleAction) => {
    const { instanceId: id, startedAt } = action;
    const waits = new Waits(truth, timetable, action);
    let idleSince = new Map<string, number>();

    const heldForNothing = (): string[] => {
      if (waits.holdsAll(LOOK_EVERY_MS)) return [];
      if (waits.isBroken()) return waits.isCalm(id) && !waits.holdsHook() ? ["The hook of a dead node"] : [];
      const pods = podsToMove(truth, id, startedAt);
      // A pod that has come through the cordon need not be waited for, but may be.
      const isAwaited = (pod) => mayFinish(truth, pod) || (!isDaemonOrMirror(pod) && waits.isHeldByBudget(pod));
      const running = world.kubeletOf.get(id).running();
      const awaited = running.map(({ uid }) => truth.pods.get(uid)).filter(isAwaited);
      const neighbours = [...pods, ...awaited];
      const idle = pods.filter(
        (pod) => !isLeaving(pod) && !waits.holdsPod(pod, neighbours) && !waits.isHeldByBudget(pod),
      );
      if (!waits.isWorkable(id)) return [];
      if (pods.length > 0) return idle.map(({ metadata }) => `Pod ${metadata.name}`);
      const stopping = running.some(({ signalledAt }) => signalledAt);
      return stopping || awaited.length > 0 || waits.holdsHook() ? [] : ["The hook"];
    };

    const look = () => {
      if (action.endedAt !== undefined) return;
      clock.after(LOOK_EVERY_MS, look);
      idleSince = new Map(heldForNothing().map((what) => [what, idleSince.get(what) ?? truth.now]));
      for (const [what, since] of idleSince) {
        if (truth.since(since) > limitMs)
          truth.violated(
            INVARIANT,
            `${what} on ${id} has been held for ${truth.since(since) / SECOND} s, for nothing that can happen`,
          );
      }
    };
    clock.after(0, look);
  };

  aws.onAction((action) => {
    if (
      action.endedAt === undefined &&
      action.transition === "terminate" &&
      world.isOurs(action) &&
      world.kubeletOf.has(action.instanceId)
    )
      follow(action);
  });
}
