import { SECOND } from "../base/clock.ts";
import type { Group, Instance } from "../model/group.ts";
import { isWaiting, workFor } from "../model/instance-state.ts";
import { storedWork } from "../model/work.ts";

/** By then the first instance of each group has its Lease, from which the others learn the size of the crowd. */
export const COUNT_AFTER_MS = SECOND;

/** The ids of the group's waiting instances, in an order on which all their invocations agree. */
export const waitingIn = ({ instances }: Group): string[] =>
  instances
    .filter(isWaiting)
    .map(({ id }) => id)
    .sort();

/** Where so many of one group wait at once, other groups may well be losing as many. */
export const isCrowd = (group: Group): boolean => waitingIn(group).length >= 4;

/** The group's other instances that are about to be drained. */
export function leavingSiblings({ group, instanceId }: { group: Group; instanceId: string }): Instance[] {
  return group.instances.filter((instance) => {
    const { task, needsReuse } = storedWork(workFor(instance, "terminate"));
    return instance.id !== instanceId && task === "drain" && (!needsReuse || group.warmPool?.reuse);
  });
}
