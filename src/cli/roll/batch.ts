import { InputError } from "../../base/errors.ts";
import { count } from "../../base/text.ts";

export type Batch = { instances: number } | { percent: number };

export function parseBatch(typed: string): Batch {
  const [, digits, percent] = /^\s*(\d{1,6})\s*(%?)\s*$/.exec(typed) ?? [];
  const amount = Number(digits);
  if (!(amount >= 1) || (percent && amount > 100)) {
    throw new InputError("Give a number of instances, like 3, or a percentage from 1% to 100%.");
  }
  return percent ? { percent: amount } : { instances: amount };
}

const instancesAt = (percent: number, desired: number): number => Math.floor((desired * percent) / 100);

/**
 * How far above its desired capacity the group may go. Auto Scaling takes whole percentages, so a large group gets
 * the nearest one that does not exceed the number. With no room at all it launches first, one at a time.
 */
export function surgePercent(batch: Batch, desired: number): number {
  if ("percent" in batch) return batch.percent;
  if (batch.instances === 1 || desired === 0) return 0;
  const enough = Math.min(100, Math.ceil((100 * batch.instances) / desired));
  return instancesAt(enough, desired) > batch.instances ? enough - 1 : enough;
}

export const describeBatch = (batch: Batch, desired: number): string =>
  `${count(Math.max(1, instancesAt(surgePercent(batch, desired), desired)), "instance")} at a time`;
