import { MINUTE } from "../base/clock.ts";
import type { Hook } from "./hook.ts";

/** No hook holds the instance for these. `deregistering` comes before its hook, and `scale-down` is cluster-autoscaler's. */
export type Hookless = "spot" | "deregistering" | "scale-down";
/** What a transition asks of us. `discard` is a warm-pool instance that is terminated. */
export type Work = "terminate" | "pool" | "root-volume" | "discard" | "launch" | "warm-up" | Hookless;

interface WorkKind {
  task: "drain" | "gate" | "warm-up";
  /** The hook that holds the instance meanwhile, and the setting that limits the wait. Spot has neither. */
  on?: Hook["on"];
  timeout?: "drainTimeout" | "readyTimeout" | "warmUpTimeout";
  /** The instance cannot come back into service, unless its group retains it. */
  final?: true;
  /** The node may well stay, so no pod goes at a cost to its workload, and any other work takes over. */
  tentative?: true;
  /** Nothing is waited for before evicting, and `force` does not apply. */
  hurried?: true;
  /** It is how a rolling refresh takes an instance away. */
  inBatch?: true;
  /** It happens only in a group that reuses its instances. */
  needsReuse?: true;
  /** The node that returns must be on a new boot. */
  reboots?: true;
}

export const WORK: Record<Work, WorkKind> = {
  terminate: { task: "drain", on: "terminate", timeout: "drainTimeout", inBatch: true, final: true },
  pool: { task: "drain", on: "terminate", timeout: "drainTimeout", inBatch: true, needsReuse: true },
  "root-volume": { task: "drain", on: "terminate", timeout: "drainTimeout", reboots: true },
  spot: { task: "drain" },
  deregistering: { task: "drain", timeout: "drainTimeout", inBatch: true, final: true },
  "scale-down": { task: "drain", tentative: true },
  discard: { task: "drain", on: "terminate", timeout: "drainTimeout", final: true },
  launch: { task: "gate", on: "launch", timeout: "readyTimeout" },
  "warm-up": { task: "warm-up", on: "launch", timeout: "warmUpTimeout", hurried: true },
};

export const SPOT_WARNING_MS = 2 * MINUTE;

/** For a stored name, which a later release may have written. */
export const storedWork = (name: string | null | undefined): Partial<WorkKind> =>
  name && Object.hasOwn(WORK, name) ? WORK[name as Work] : {};

export const isHookless = (name: string | null | undefined): boolean => !!storedWork(name).task && !storedWork(name).on;

/** EC2 takes the machine, whatever anybody says. */
export const isInterruption = (name: string | undefined): boolean => name === "spot";
