import { isThrottled, messageOf } from "../base/errors.ts";
import { isOverloaded } from "../model/refusal.ts";
import type { Answer, Observer } from "../worker/runtime.ts";
import type { Actor } from "./actor.ts";
import { readOurGroup } from "./on-hook.ts";

// These events only save the wait for the next sweep, which would do the same.

/** A failure would have Lambda run the event again, and add to the calls that are too many. */
export function leaveToSweep(error: unknown): Answer {
  if (!isThrottled(error) && !isOverloaded(error)) throw error;
  return { outcome: "handed-over", reason: `the sweep carries on: ${messageOf(error)}` };
}

export async function onRefreshChange(rt: Observer, actor: Actor, name: string): Promise<Answer> {
  const group = await readOurGroup(rt, name);
  if (typeof group === "string") return { outcome: "ignored", reason: group, group: name };
  return { ...(await actor.markOutdated(group)), group: name };
}

export async function onInstanceOff(actor: Actor, instanceId: string): Promise<Answer> {
  const reason = "no node that we drained belongs to this instance";
  return (await actor.settle(instanceId)) ?? { outcome: "ignored", reason, instanceId };
}
