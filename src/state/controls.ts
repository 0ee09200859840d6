import * as z from "zod/mini";
import { SECOND } from "../base/clock.ts";
import type { Cluster } from "../model/cluster.ts";
import type { LeaseContent, LeaseView } from "../model/lease.ts";
import { isInterruption } from "../model/work.ts";
import { optionalFlag, optionalText, readStored, storedTime } from "./stored.ts";

/** One Lease for all of them, so that an invocation needs one watch. */
export const CONTROLS_LEASE = "controls";
const MAX_CONFLICTS = 8;
/** AWS's clocks and Lambda's differ a little, and event times are cut to seconds. */
const SKEW_MS = 2 * SECOND;

const pause = z.looseObject({
  /** Missing for the whole cluster. */
  group: optionalText,
  by: z.string(),
  at: storedTime,
  /** It has been lifted, and is kept for the deadlines that it has moved. */
  until: z.optional(storedTime),
  remindedAt: z.optional(storedTime),
});

const order = z.looseObject({
  /** `extend` or `release`. */
  kind: z.string(),
  instanceId: z.string(),
  /** With `at`, it tells the wait from the instance's next. Missing where only a heartbeat could tell. */
  work: optionalText,
  by: z.string(),
  at: storedTime,
  seconds: z.optional(z.number()),
  /** It is for the wait in which a retained instance ends, which begins after `at`. */
  retained: optionalFlag,
});

const schema = z.looseObject({ v: z.number(), pauses: z.array(pause), orders: z.array(order) });

export type Pause = z.infer<typeof pause>;
export type Order = z.infer<typeof order>;
/** What the person on call has asked for. The command writes it, and the function only tidies it. */
export type Controls = z.infer<typeof schema>;

export const NO_CONTROLS: Controls = { v: 1, pauses: [], orders: [] };

export const controlsIn = (leases: ReadonlyArray<LeaseContent | undefined>): Controls =>
  readStored(schema, leases.find((lease) => lease?.name === CONTROLS_LEASE)?.record) ?? NO_CONTROLS;

/** False if someone else wrote first. An emptied record is deleted. */
export async function writeControls(
  leases: Cluster["leases"],
  controls: Controls,
  seen: LeaseView | undefined,
  now: number,
): Promise<boolean> {
  if (controls.pauses.length + controls.orders.length === 0) return !seen || leases.remove(seen);
  const record = JSON.stringify(controls);
  return !!(await leases.write({ name: CONTROLS_LEASE, kind: "controls", renewedAt: now, record }, seen));
}

/** Reads, changes and writes as one step. Returns the controls as they were before. */
export async function changeControls(
  leases: Cluster["leases"],
  now: number,
  change: (controls: Controls) => Partial<Controls> | undefined,
): Promise<Controls> {
  for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts++) {
    const seen = await leases.named(CONTROLS_LEASE);
    const before = controlsIn([seen]);
    const changes = change(before);
    if (!changes || (await writeControls(leases, { ...before, ...changes }, seen, now))) return before;
  }
  throw new Error(`Lease ${CONTROLS_LEASE} keeps changing under us`);
}

export const covers = (pause: { group?: string }, group: string): boolean => (pause.group ?? group) === group;

/** The pause that is in force for a group: the cluster's, or else its own. */
export function pauseOf({ pauses }: Controls, group: string): Pause | undefined {
  const standing = pauses.filter((each) => !each.until && covers(each, group));
  return standing.find((each) => each.group === undefined) ?? standing[0];
}

export const pausedWhat = ({ group }: { group?: string }): string =>
  group === undefined ? "the cluster" : `group ${group}`;

export interface SteeredWait {
  group: string;
  instanceId: string;
  work: string | undefined;
  since: number;
  began: number;
}

/** What the controls mean for one wait. */
export interface Steering {
  pause?: Pause;
  /** How long it has stood still in pauses that are over. */
  stoodStillMs: number;
  extendedMs: number;
  release?: Order;
  orders: Order[];
}

/** A time under two pauses counts once. */
function stoodStill(pauses: readonly Pause[], since: number): number {
  let total = 0;
  let countedTo = since;
  for (const { at, until = at } of pauses.toSorted((one, other) => Date.parse(one.at) - Date.parse(other.at))) {
    total += Math.max(0, Date.parse(until) - Math.max(countedTo, Date.parse(at)));
    countedTo = Math.max(countedTo, Date.parse(until));
  }
  return total;
}

export function steeringOf(controls: Controls, { group, instanceId, work, since, began }: SteeredWait): Steering {
  // EC2 takes a Spot instance whatever anybody says.
  if (isInterruption(work)) return { stoodStillMs: 0, extendedMs: 0, orders: [] };
  const isForThisWait = (each: Order): boolean =>
    (each.work ?? work) === (work ?? each.work) && (!!each.retained || Date.parse(each.at) >= began - SKEW_MS);
  const orders = controls.orders.filter((each) => each.instanceId === instanceId && isForThisWait(each));
  const lifted = controls.pauses.filter((each) => each.until && covers(each, group));
  return {
    pause: pauseOf(controls, group),
    stoodStillMs: stoodStill(lifted, since),
    extendedMs: orders.reduce((sum, { kind, seconds = 0 }) => sum + (kind === "extend" ? seconds * SECOND : 0), 0),
    release: orders.find(({ kind }) => kind === "release"),
    orders,
  };
}
