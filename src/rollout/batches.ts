import type { Group } from "../model/group.ts";
import { stateOf } from "../model/instance-state.ts";

/** No instance waits for its replacement, and none is on its way out. A group in a batch is never like that. */
export function isBetweenBatches({ instances, desiredCapacity }: Group): boolean {
  const weights = instances.filter((instance) => stateOf(instance).counts).map(({ weight = 1 }) => weight);
  // Weights can overshoot the desired capacity, but never by a whole instance.
  const surplus = weights.reduce((sum, weight) => sum + weight, 0) - desiredCapacity >= Math.min(...weights);
  return !surplus && !instances.some((instance) => stateOf(instance).moving && !stateOf(instance).launching);
}
