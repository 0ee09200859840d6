import { SECOND, sleep } from "../../base/clock.ts";
import { InputError } from "../../base/errors.ts";
import type { Inspection } from "../../inspect/inspection.ts";
import type { HookCloud } from "../../model/cloud.ts";
import type { Cluster } from "../../model/cluster.ts";
import { isHeld } from "../../model/lease.ts";
import { isInterruption } from "../../model/work.ts";
import { type WorkRecord, workRecordOf } from "../../state/work-record.ts";
import { EXIT } from "../exit.ts";
import type { Session } from "../session.ts";
import { styled } from "../text.ts";

/** A fresh view, and the two things that a control may write through it. */
export interface Hands extends Inspection {
  leases: Cluster["leases"];
  complete: HookCloud["hooks"]["complete"];
}

/** The operator's own rights. The function has no action that steers, as people may invoke it to read `status`. */
export interface Desk {
  use<Result>(work: (hands: Hands) => Promise<Result>): Promise<Result>;
  who(): Promise<string>;
  /** Through the group's hooks, leaving its desired capacity as it is. */
  terminate(instanceId: string): Promise<void>;
}

export type Steerer = Session & { desk: Desk };

/** What a control prints with `--json`. */
export interface ControlAnswer {
  outcome:
    | "paused"
    | "resumed"
    | "extended"
    | "released"
    | "replaced"
    | "unchanged"
    | "refused"
    | "declined"
    | "failed";
  reason: string;
  instanceId?: string;
  group?: string;
  deadline?: string;
  pods?: string[] | null;
}

export const LOOK_EVERY_MS = SECOND / 2;
/** A running invocation acts at once, and notes it on its Lease within two seconds. */
const HEARD_WITHIN_MS = 6 * SECOND;
const SAYS_NO = ["refused", "declined", "failed"];

export async function control(session: Session, work: (steerer: Steerer) => Promise<ControlAnswer>): Promise<number> {
  const { desk, out, err, json } = session;
  if (!desk) throw new InputError("this command acts with your own AWS profile and kubeconfig: leave out --function.");
  const answer = await work({ ...session, desk, out: json ? err : out });
  const { outcome, reason, instanceId = null, group = null, deadline = null, pods = null } = answer;
  const no = SAYS_NO.includes(outcome);
  if (json) out.json({ outcome, reason, instanceId, group, deadline, pods });
  else out.print([styled(no ? "red" : "green", reason)]);
  return no ? EXIT.no : EXIT.ok;
}

export const warn = ({ err }: Session, message: string): void => err.print([styled("yellow", "warning: "), message]);

export async function agreed({ confirm }: Session, yes: boolean, question: string): Promise<boolean> {
  if (yes) return true;
  if (!confirm) throw new InputError("there is no terminal to ask on. Give --yes to go on without being asked.");
  return confirm(`${question} [y/N] `);
}

/** The records of the waits that an invocation is working on, by instance. */
export async function attendedWaits({ leases, clock }: Hands): Promise<Map<string, WorkRecord>> {
  const waits = (await leases.all()).flatMap((lease) => {
    const record = lease.kind === "instance" && isHeld(lease, clock.now()) ? workRecordOf(lease) : undefined;
    return record && !isInterruption(record.work) ? [[lease.name, record] as const] : [];
  });
  return new Map(waits);
}

/** Looks until no attended wait is `deaf` any more, and warns of those that stay so. The control is stored either way. */
export async function untilHeard(
  steerer: Steerer,
  deaf: (instanceId: string, record: WorkRecord) => boolean,
): Promise<Map<string, WorkRecord>> {
  const { desk, clock } = steerer;
  for (const giveUpAt = clock.now() + HEARD_WITHIN_MS; ; await sleep(clock, LOOK_EVERY_MS)) {
    const waits = await desk.use(attendedWaits).catch(() => new Map<string, WorkRecord>());
    const unheard = [...waits].filter(([id, record]) => deaf(id, record)).map(([id]) => id);
    if (unheard.length > 0 && clock.now() < giveUpAt) continue;
    if (unheard.length > 0) {
      const cause = "Its invocation may have died, or the function may be older than this command";
      warn(steerer, `the function has not confirmed it for ${unheard.join(", ")}. ${cause}: see node-drainer status.`);
    }
    for (const id of unheard) waits.delete(id);
    return waits;
  }
}
