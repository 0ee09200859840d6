import type { Template } from "./group.ts";

export interface Refresh {
  id: string;
  status: string;
  statusReason?: string;
  percentComplete?: number;
  instancesLeft?: number;
  /** A pending refresh has no start yet: every instance is older than it. */
  startedAt: number;
  endedAt?: number;
  skipMatching: boolean;
  /** It replaces root volumes, and keeps the instances. */
  inPlace: boolean;
  /** Whoever started it asked that a failure take the group back. */
  autoRollback: boolean;
  rollback?: { startedAt: number; reason?: string };
  /** The percentage of the group that one batch may be. */
  batchPercent: number;
  /** The percentages at which it waits for `checkpointDelay`. */
  checkpoints: number[];
  checkpointDelay: number;
  bakeTime: number;
  /** Empty when the refresh rolls out the group's own configuration. */
  templates: Template[];
}

/** A refresh's way out, or its way back. Each answers only for what it has begun itself. */
export interface Leg {
  id: string;
  back: boolean;
  since: number;
  autoRollback: boolean;
}

export const isRollingOut = ({ status }: Refresh): boolean => ["Pending", "InProgress", "Baking"].includes(status);
export const isRollingBack = ({ status }: Refresh): boolean => status === "RollbackInProgress";
export const isCancelling = ({ status }: Refresh): boolean => status === "Cancelling";
export const isActive = (refresh: Refresh): boolean => !!legOf(refresh) || isCancelling(refresh);

/** The one that is under way, if any. */
export function legOf(refresh: Refresh | undefined): Leg | undefined {
  if (!refresh || !(isRollingOut(refresh) || isRollingBack(refresh))) return undefined;
  const { id, autoRollback, rollback, startedAt } = refresh;
  const back = isRollingBack(refresh);
  return { id, back, autoRollback, since: (back && rollback?.startedAt) || startedAt };
}

export const isSameLeg = (one: Pick<Leg, "id" | "back">, other: Pick<Leg, "id" | "back"> | undefined): boolean =>
  one.id === other?.id && one.back === other.back;

/** AWS cuts some of its times to seconds, so what began in the leg's first second counts as its own. */
export const beganUnder = ({ since }: Pick<Leg, "since">, time: number): boolean => time + 1000 > since;

export const hasCanary = ({ checkpoints, bakeTime }: Refresh): boolean => checkpoints.length > 0 || bakeTime > 0;

/** How long it waits where it stands, if that is at a checkpoint or at its end. Auto Scaling shows no more than this. */
export function soakTimeOf(refresh: Refresh): number | undefined {
  const { status, percentComplete: done = 0, instancesLeft, batchPercent, checkpoints } = refresh;
  if (status === "Baking") return refresh.bakeTime;
  if (status !== "InProgress" || !instancesLeft) return undefined;
  // The batch that reaches a checkpoint may pass it.
  const step = Math.max(1, batchPercent, Math.ceil((100 - done) / instancesLeft));
  return checkpoints.some((each) => each <= done && done < each + step) ? refresh.checkpointDelay : undefined;
}
