export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;

/** All time goes through this, so that a simulation can run days in milliseconds. Times are epoch milliseconds. */
export interface Clock {
  now(): number;
  /** Runs `callback` once after `ms`. The returned function cancels it. */
  after(ms: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, ms);
    return () => clearTimeout(timer);
  },
};

export const iso = (time: number): string => new Date(time).toISOString();

/** Kubernetes and EventBridge cut their times to whole seconds, so ours are cut before they are compared. */
export const wholeSecond = (time: number): number => Math.floor(time / SECOND) * SECOND;

/** The work's result, or `undefined` if it takes longer than `ms`. The work itself goes on. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => resolve(undefined));
    work.then(resolve, reject).finally(cancel);
  });
}

export const sleep = (clock: Clock, ms: number): Promise<void> => new Promise((resolve) => clock.after(ms, resolve));

/** Doubles from `firstMs` with each failure, up to `maxMs`. */
export const backoff = (failures: number, firstMs: number, maxMs: number): number =>
  Math.min(maxMs, firstMs * 2 ** Math.max(0, failures - 1));

/** A stored time, as people read it. */
export const toTheSecond = (time: string): string => time.replace(/\.\d+Z$/, "Z");
