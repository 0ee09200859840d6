import { iso, MINUTE, SECOND } from "../../base/clock.ts";
import { getOrAdd } from "../../base/collections.ts";
import type { Blocker } from "../../model/blocker.ts";
import type { WorkRecord } from "../../state/work-record.ts";
import type { Hold } from "../stage.ts";

export type StoredClocks = NonNullable<WorkRecord["holds"]>;

/** A stage whose read fails is asked again sooner than this, unless the whole cluster is away. */
const OUTAGE_MS = 15 * SECOND;
/** What each invocation gives a read, as an earlier one may have seen it mend. The next may take over in a minute. */
const FAIR_TRY_MS = 45 * SECOND;

export interface Moment {
  now: number;
  /** For how long the drain has stood still so far. Only what comes after a hold's start counts for it. */
  creditMs: number;
  /** It counts for every hold, or one that starts again could end sooner than it would have. */
  extendedMs: number;
}

const keyOf = ({ blocker }: Pick<Hold, "blocker">): string => `${blocker.kind} ${blocker.subject ?? ""}`;

/** When each hold was first seen, and so when it ends. No hand-over starts one again. */
export class Clocks {
  changed = false;
  private readonly seen = new Set<string>();
  private readonly metAt = new Map<string, number>();
  private readonly answered = new Set<string>();
  private lastPassAt: number | undefined;

  constructor(readonly stored: StoredClocks = {}) {}

  /** When the hold ends. Starts its clock if it has none. */
  endOf(hold: Hold, { now, creditMs, extendedMs }: Moment): number {
    const { atMost = Number.POSITIVE_INFINITY, since = now, steppedAt = 0, fixed, left, blocker } = hold;
    const key = keyOf(hold);
    if (!Number.isFinite(atMost)) {
      this.set(key, undefined);
      return atMost;
    }
    const known = this.stored[key] ?? this.stored[`${blocker.kind} *`];
    // One that was gone for a good part of its time is a new wait.
    const broken = now - Date.parse(known?.missedSince ?? "") > Math.min(MINUTE, atMost / 5);
    // A short one that ran out while no invocation was looking may have been gone all that time.
    const isStale = atMost < MINUTE && !this.metAt.has(key) && now > Date.parse(known?.since ?? "") + atMost;
    const metAt = getOrAdd(this.metAt, key, () => now);
    const hasStepped = (left ?? 0) < (known?.left ?? 0) || steppedAt > Date.parse(known?.since ?? "");
    const goesOn = known && !broken && !isStale && !hasStepped;
    const clock = {
      ...(goesOn ? known : { since: iso(since), creditMs: creditMs || undefined }),
      left,
      missedSince: undefined,
    };
    this.set(key, clock);
    this.seen.add(key);
    const granted = fixed ? 0 : extendedMs + Math.max(0, creditMs - (clock.creditMs ?? 0));
    const end = Date.parse(clock.since) + atMost + granted;
    return blocker.kind === "unread" ? Math.max(end, metAt + Math.min(atMost, FAIR_TRY_MS)) : end;
  }

  /** A read that fails only now and then never uses up its time. */
  noteAnswer(blocker: Blocker): void {
    this.answered.add(keyOf({ blocker }));
  }

  beginPass(now: number): void {
    this.seen.clear();
    this.answered.clear();
    // A time in which the whole cluster was away says nothing about one read.
    if (now - (this.lastPassAt ?? now) > OUTAGE_MS)
      for (const key of Object.keys(this.stored)) if (/^(unread|preparing) /.test(key)) this.set(key, undefined);
  }

  /** In a pause no stage is asked, and every clock stands still. */
  endPass(now: number, paused: boolean): void {
    this.lastPassAt = now;
    for (const key of this.answered) if (!this.seen.has(key)) this.set(key, undefined);
    for (const [key, clock] of paused ? [] : Object.entries(this.stored)) {
      if (this.seen.has(key)) continue;
      const { missedSince = iso(now) } = clock;
      this.set(key, now - Date.parse(missedSince) > MINUTE ? undefined : { ...clock, missedSince });
    }
  }

  private set(key: string, clock: StoredClocks[string] | undefined): void {
    const known = this.stored[key];
    this.changed ||= (["since", "left", "missedSince"] as const).some((field) => known?.[field] !== clock?.[field]);
    if (clock) this.stored[key] = clock;
    else delete this.stored[key];
  }
}
