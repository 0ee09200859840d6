import { SECOND } from "../base/clock.ts";
import type { Group, Instance } from "../model/group.ts";
import { isWaiting, workFor } from "../model/instance-state.ts";
import { storedWork } from "../model/work.ts";

// AWS gives no figures for Auto Scaling's token bucket. These stay below EC2's own: 100, and 20 a second.
const BURST = 80;
const SPACING_MS = 55;
/** After reading the group: the hooks, the refresh and two heartbeats. */
const CALLS_TO_BEGIN = 4;
/** The most instances that can begin at once without emptying the bucket. */
export const CROWD = BURST / (1 + CALLS_TO_BEGIN);
/** Counted from the event. The shortest hook lasts 30 s. */
export const MAX_STAGGER_MS = 23 * SECOND;

/**
 * How long an instance's invocation holds back, when many of its group wait at once. They cannot talk to each other,
 * but each sees the same list, and so takes a different moment. Up to `CROWD` instances, none holds back.
 */
export function staggerFor({ instances }: Group, instanceId: string, eventAge: number): number {
  const waiting = instances.filter(isWaiting).map(({ id }) => id);
  const delayAt = (place: number): number => Math.max(0, waiting.length + CALLS_TO_BEGIN * place - BURST) * SPACING_MS;
  const delay = waiting.includes(instanceId) ? delayAt(waiting.filter((id) => id < instanceId).length) : 0;
  const room = MAX_STAGGER_MS - Math.max(0, eventAge);
  return delay > 0 && room > 0 ? Math.round(delay * Math.min(1, room / delayAt(waiting.length - 1))) : 0;
}

/** The group's other instances that are about to be drained. */
export function leavingSiblings({ group, instanceId }: { group: Group; instanceId: string }): Instance[] {
  return group.instances.filter((instance) => {
    const { task, needsReuse } = storedWork(workFor(instance, "terminate"));
    return instance.id !== instanceId && task === "drain" && (!needsReuse || group.warmPool?.reuse);
  });
}
