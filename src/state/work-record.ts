import * as z from "zod/mini";
import type { LeaseContent } from "../model/lease.ts";
import { optionalFlag, optionalText, readStored, storedTime } from "./stored.ts";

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
  blockerSince: z.optional(storedTime),
  /** The notice that the drain is blocked has gone out. */
  notified: optionalFlag,
  /** The instance refresh that was running when the drain began. */
  refresh: optionalText,
  /** In a refresh: the workloads that are being moved, with how many replicas were Ready before. */
  moved: z.optional(
    z.array(
      z.looseObject({
        kind: z.enum(["ReplicaSet", "StatefulSet"]),
        namespace: z.string(),
        name: z.string(),
        ready: z.number(),
      }),
    ),
  ),
  emptiedAt: z.optional(storedTime),
});

/** Kept on the instance's Lease, so that any invocation can carry on where another stopped. */
export type WorkRecord = z.infer<typeof schema>;

export const workRecordOf = (lease: LeaseContent): WorkRecord | undefined => readStored(schema, lease.record);
