import * as z from "zod/mini";
import type { LeaseContent } from "../model/lease.ts";
import { optionalFlag, optionalText, readStored, storedTime } from "./stored.ts";
import { tallySchema } from "./tally.ts";

const move = z.looseObject({
  kind: z.enum(["ReplicaSet", "StatefulSet"]),
  namespace: z.string(),
  name: z.string(),
  /** Before the drain: how many replicas were Ready, whether that was all, and how many on the node were not. */
  ready: z.number(),
  whole: optionalFlag,
  unready: z.optional(z.number()),
  localDisk: optionalFlag,
  /** The fewest of its pods that have been left on the node, and since when. A stall counts from there. */
  left: z.optional(z.number()),
  since: z.optional(storedTime),
  /** `since` is when its pods were first kept back, as none has left the node yet. */
  unmoved: optionalFlag,
  /** `since` has been moved to when a StatefulSet's successor was created. */
  awaited: optionalFlag,
  /** Some stage has kept its Ready pods back. */
  kept: optionalFlag,
});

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
  /** The volumes of the pods that have been on the node. */
  volumes: z.optional(z.array(z.string())),
  /** By workload: since when its last Ready pod has waited for another. */
  keptSince: z.optional(z.record(z.string(), storedTime)),
  /** When the last of its Network Load Balancers stops sending new connections. */
  lastConnectionAt: z.optional(storedTime),
  /** By what is read about the load balancers: since when that has failed. */
  unansweredSince: z.optional(z.record(z.string(), storedTime)),
  emptiedAt: z.optional(storedTime),
  /** The drain has stopped its refresh. */
  stopped: optionalFlag,
  /** The node has passed its gate, and is held for the refresh. */
  passed: optionalFlag,
  /** Figures that cannot be read must not cost the deadline. */
  tally: z.catch(z.optional(tallySchema), undefined),
});

/** Kept on the instance's Lease, so that any invocation can carry on where another stopped. */
export type WorkRecord = z.infer<typeof schema>;

export const workRecordOf = (lease: LeaseContent): WorkRecord | undefined => readStored(schema, lease.record);
