import * as z from "zod/mini";
import type { LeaseContent } from "../model/lease.ts";
import { fromFormat1 } from "./format-1.ts";
import { optionalFlag, optionalText, readStored, storedTime } from "./stored.ts";
import { tallySchema } from "./tally.ts";

const move = z.looseObject({
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
  /** Before the drain: how many replicas were Ready, whether that was all, and how many on the node were not. */
  ready: z.number(),
  whole: optionalFlag,
  unready: z.optional(z.number()),
});

/** When a hold was first seen, what pauses and extensions had added to the drain by then, and how much was left to do. */
const clock = z.looseObject({
  since: storedTime,
  creditMs: z.optional(z.number()),
  left: z.optional(z.number()),
  /** No stage has asked for it since. */
  missedSince: z.optional(storedTime),
});

/** A pod that has been a healthy target of the target group with that ARN. */
const ipTarget = z.looseObject({ group: z.string(), namespace: z.string(), ip: z.string() });

export type IpTarget = z.infer<typeof ipTarget>;
export type Move = z.infer<typeof move>;

const schema = z.looseObject({
  v: z.number(),
  group: z.string(),
  work: z.string(),
  /** The deadline counts from `since`. The wait itself began no earlier than `began`. */
  since: storedTime,
  began: storedTime,
  deadline: storedTime,
  /** When the holder's invocation ends. */
  holderUntil: storedTime,
  node: optionalText,
  blocker: optionalText,
  /** What makes it the same blocker still. The first release has only the words. */
  blockerKey: optionalText,
  blockerSince: z.optional(storedTime),
  /** The notice that the drain is blocked has gone out. */
  notified: optionalFlag,
  /** The controls that `deadline` takes into account. */
  paused: optionalFlag,
  extendedSeconds: z.optional(z.number()),
  /** The instance refresh that began the drain, whether on its way back, and whether it asked for a rollback. */
  refresh: optionalText,
  back: optionalFlag,
  autoRollback: optionalFlag,
  /** No refresh began the drain. */
  apart: optionalFlag,
  /** In a refresh: the workloads that are being moved. */
  moved: z.optional(z.array(move)),
  /** Since when. That is before `began` where the drain came ahead of its hook. */
  movedSince: z.optional(storedTime),
  /** The volumes of the pods that have been on the node. */
  volumes: z.optional(z.array(z.string())),
  ipTargets: z.optional(z.array(ipTarget)),
  /** By a hold's kind and subject, or `*` for any subject. */
  holds: z.optional(z.record(z.string(), clock)),
  /** The pods that were deleted as the machine was about to go. With any, the drain has failed however empty it gets. */
  cutOff: z.optional(z.array(z.string())),
  /** The pods that ignore the cordon, and came in place of an evicted one. Both lists are of UIDs. */
  returned: z.optional(z.array(z.string())),
  /** The drain has stopped its refresh. */
  stopped: optionalFlag,
  /** The node has passed its gate, and is held for the refresh. */
  passed: optionalFlag,
  /** Figures that cannot be read must not cost the deadline. */
  tally: z.catch(z.optional(tallySchema), undefined),
});

/** Kept on the instance's Lease, so that any invocation can carry on where another stopped. */
export type WorkRecord = z.infer<typeof schema>;

export function workRecordOf(lease: LeaseContent): WorkRecord | undefined {
  const record = readStored(schema, lease.record);
  return record?.v === 1 ? fromFormat1(record) : record;
}
