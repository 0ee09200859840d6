import { backoff, SECOND, within } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import { isLasting } from "../base/errors.ts";
import type { Scope } from "../base/scope.ts";

/** As an age, for what does not change during a drain. */
export const FOR_GOOD = Number.POSITIVE_INFINITY;
/** What no pass has asked for in this long is closed, and an answer that is so much overdue is not shown. */
const IDLE_MS = 10 * SECOND;
const MAX_RETRY_MS = 5 * SECOND;
const RETRY_REFUSED_MS = 5 * 60 * SECOND;

interface Entry<T> {
  answer: Promise<T>;
  /** The latest one that succeeded. */
  value?: T;
  /** Missing while the first is under way. */
  answeredAt?: number;
  reading: boolean;
  failures: number;
  retryAt: number;
}

export type Answers = Map<string, Entry<unknown>>;

/** Lets a loop ask for what it needs in every pass, at the cost of few requests. It wakes the loop on each answer. */
export class Reads {
  /** When an answer that was used in this pass is due again. */
  wakeAt = Number.POSITIVE_INFINITY;
  /** When a read last got its answer after it had failed. */
  mendedAt = 0;
  private readonly opened = new Map<string, { resource: unknown; scope: Scope; usedAt: number }>();
  private passAt = 0;

  private readonly own: Answers = new Map();

  /** `shared` is one for all the loops of an invocation, of which a sweep can have a hundred. */
  constructor(
    private readonly scope: Scope,
    private readonly shared: Answers = new Map(),
  ) {}

  /** An answer that is at most so old. A failure stands until it is time to try again. */
  recent<T>(key: string, maxAgeMs: number, read: (previous?: T) => Promise<T>): Promise<T> {
    return this.ask(this.own, key, maxAgeMs, read, false);
  }

  /** The same, for an answer that does not depend on who asks. */
  common<T>(key: string, maxAgeMs: number, read: () => Promise<T>): Promise<T> {
    return this.ask(this.shared, key, maxAgeMs, read, false);
  }

  /** The same, where it only settles a race, and so is worth no wait. `undefined` if it fails or is slow. */
  ifAtHand<T>(key: string, maxAgeMs: number, read: () => Promise<T>): Promise<T | undefined> {
    return this.common(key, maxAgeMs, () => within(this.scope.clock, SECOND / 2, read()).catch(() => undefined));
  }

  /** The latest answer. Another is fetched beside the loop at that interval, for as long as the loop keeps asking. */
  polled<T>(key: string, everyMs: number, read: (previous?: T) => Promise<T>): Promise<T> {
    return this.ask(this.own, key, everyMs, read, true);
  }

  /** The last read that succeeded, however old. */
  latest<T>(key: string): T | undefined {
    return this.own.get(key)?.value as T | undefined;
  }

  /** A watch, or the like, which lasts for as long as the loop keeps asking. */
  open<T>(key: string, start: (scope: Scope) => T): T {
    const entry = getOrAdd(this.opened, key, () => {
      const scope = this.scope.relay();
      return { scope, resource: start(scope) as unknown, usedAt: 0 };
    });
    entry.usedAt = this.scope.clock.now();
    return entry.resource as T;
  }

  /** A common answer that the loop has just written itself. */
  put<T>(key: string, value: T): void {
    const answeredAt = this.scope.clock.now();
    const answer = Promise.resolve(value);
    this.shared.set(key, { answer, value, answeredAt, reading: false, failures: 0, retryAt: 0 });
  }

  beginPass(): void {
    this.passAt = this.scope.clock.now();
    this.wakeAt = Number.POSITIVE_INFINITY;
  }

  /** Closes what is idle, or all that this pass did without. */
  endPass(how?: "keep nothing spare"): void {
    for (const [key, { scope, usedAt }] of this.opened) {
      if (usedAt >= this.passAt - (how ? 0 : IDLE_MS)) continue;
      scope.close();
      this.opened.delete(key);
    }
  }

  private ask<T>(
    answers: Answers,
    key: string,
    maxAgeMs: number,
    read: (previous?: T) => Promise<T>,
    polls: boolean,
  ): Promise<T> {
    const { clock } = this.scope;
    const known = answers.get(key) as Entry<T> | undefined;
    if (known?.reading) return known.answer;
    const dueAt = known ? (known.failures > 0 ? known.retryAt : (known.answeredAt ?? 0) + maxAgeMs) : 0;
    if (known && clock.now() < dueAt) {
      if (polls || known.failures > 0) this.wakeAt = Math.min(this.wakeAt, dueAt);
      return known.answer;
    }

    const answer = read(known?.value);
    const standsIn = known && (known.failures > 0 || (polls && clock.now() < dueAt + IDLE_MS));
    const entry: Entry<T> = {
      failures: 0,
      retryAt: 0,
      ...known,
      reading: true,
      answer: standsIn ? known.answer : answer,
    };
    answers.set(key, entry);
    const settle = (outcome: Partial<Entry<T>>): void => {
      Object.assign(entry, { ...outcome, answer, answeredAt: clock.now(), reading: false });
      this.scope.wake();
    };
    answer.then(
      (value) => {
        if (entry.failures > 0) this.mendedAt = clock.now();
        settle({ value, failures: 0 });
      },
      (error: unknown) => {
        const pause = isLasting(error) ? RETRY_REFUSED_MS : backoff(entry.failures + 1, SECOND / 4, MAX_RETRY_MS);
        settle({ failures: entry.failures + 1, retryAt: clock.now() + pause });
      },
    );
    return entry.answer;
  }
}
