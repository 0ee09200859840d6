import { InputError } from "../../base/errors.ts";
import { count } from "../../base/text.ts";

export type Batch = { instances: number } | { percent: number };

/** Auto Scaling's percentages count capacity units, of which one instance may be many. */
export interface Capacity {
  desired: number;
  lightestWeight: number;
}

export function parseBatch(typed: string): Batch {
  const [, digits, percent] = /^\s*(\d{1,6})\s*(%?)\s*$/.exec(typed) ?? [];
  const amount = Number(digits);
  if (!(amount >= 1) || (percent && amount > 100)) {
    throw new InputError("Give a number of instances, like 3, or a percentage from 1% to 100%.");
  }
  return percent ? { percent: amount } : { instances: amount };
}

/**
 * How far above its desired capacity the group may go. Auto Scaling takes whole percentages and does not say how it
 * rounds, so this is the highest that cannot exceed the number. With no room at all it launches first, one at a time.
 */
export function surgePercent(batch: Batch, { desired, lightestWeight }: Capacity): number {
  if ("percent" in batch) return batch.percent;
  if (batch.instances === 1 || desired === 0) return 0;
  return Math.min(100, Math.floor((100 * batch.instances * lightestWeight) / desired));
}

/** In instances, whichever way Auto Scaling rounds. */
export function batchSizes(batch: Batch, capacity: Capacity): { fewest: number; most: number } {
  const units = (capacity.desired * surgePercent(batch, capacity)) / 100;
  const rounded = (round: (units: number) => number) => Math.max(1, Math.floor(round(units) / capacity.lightestWeight));
  return { fewest: rounded(Math.floor), most: rounded(Math.ceil) };
}

export function describeBatch(batch: Batch, capacity: Capacity): string {
  const { fewest, most } = batchSizes(batch, capacity);
  return `${fewest < most ? `${fewest} or ` : ""}${count(most, "instance")} at a time`;
}

interface Checkpoint {
  percent: number;
  instances: number;
}

/**
 * The lowest checkpoint that takes `canaries` of a group's instances to reach, and how many it takes at most: of more
 * than a hundred, one percent is more than one. AWS does not say whether the instances that it skips count, and
 * counting them errs towards fewer canaries.
 */
export function checkpointFor(canaries: number, replacing: number, size = replacing): Checkpoint {
  if (canaries >= replacing) return { percent: 100, instances: replacing };
  const percent = Math.min(99, Math.floor((100 * (canaries - 1)) / size) + 1);
  return { percent, instances: Math.min(replacing, Math.ceil((size * percent) / 100)) };
}
