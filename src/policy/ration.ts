import { SECOND } from "../base/clock.ts";
import type { Move } from "./planner.ts";

/** The API server queues 300 requests for one user by default. Past that it refuses any, a Lease's renewal too. */
const ALL_DRAINS_AT_ONCE = 240;
const LEAST_AT_ONCE = 2;
/** A request that is unanswered for this long hangs, and must not hold up the other pods. */
const HANGS_AFTER_MS = 5 * SECOND;

/** One drain's share of the evictions that may be in flight, when a group loses many nodes together. */
export class Ration {
  private readonly share: number;
  private readonly inFlight = new Set<{ hangsAt: number }>();
  private readonly tried = new Set<string>();

  constructor(drains: number) {
    this.share = Math.max(LEAST_AT_ONCE, Math.floor(ALL_DRAINS_AT_ONCE / drains));
  }

  /** The moves to make now, and when to look again should no answer come. A pod that is due never waits. */
  allow(moves: readonly Move[], now: number): { moves: Move[]; wakeAt: number } {
    const counted = [...this.inFlight].map(({ hangsAt }) => hangsAt).filter((time) => time > now);
    const room = Math.max(0, this.share - counted.length);
    const due = moves.filter(({ startAt }) => now >= startAt);
    const others = moves
      .filter((move) => !due.includes(move))
      .sort((one, other) => Number(this.tried.has(one.pod.uid)) - Number(this.tried.has(other.pod.uid)));
    const dueTimes = others.slice(room).map(({ startAt }) => startAt);
    const wakeAt =
      dueTimes.length > 0 ? Math.min(now + HANGS_AFTER_MS, ...counted, ...dueTimes) : Number.POSITIVE_INFINITY;
    return { moves: [...due, ...others.slice(0, room)], wakeAt };
  }

  /** Returns the function to call once it is answered. */
  sent({ pod }: Move, now: number): () => void {
    const request = { hangsAt: now + HANGS_AFTER_MS };
    this.tried.add(pod.uid);
    this.inFlight.add(request);
    return () => void this.inFlight.delete(request);
  }
}
