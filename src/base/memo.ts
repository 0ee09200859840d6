import { type Clock, sleep } from "./clock.ts";

/** Lets the workers of one invocation share a read. A failure is not remembered. */
export class Memo<T> {
  private readonly entries = new Map<string, { at: number; value: Promise<T> }>();

  constructor(
    private readonly clock: Clock,
    private readonly maxAgeMs: number,
  ) {}

  get(key: string, read: () => Promise<T>, maxAgeMs = this.maxAgeMs): Promise<T> {
    const known = this.entries.get(key);
    if (known && this.clock.now() - known.at < maxAgeMs) return known.value;
    const entry = { at: this.clock.now(), value: read() };
    this.entries.set(key, entry);
    entry.value.catch(() => this.entries.get(key) === entry && this.entries.delete(key));
    return entry.value;
  }
}

/** Lets callers share a read, but only one that begins after they have asked. Reads begin at least `gapMs` apart. */
export function sharedAfresh<T>(clock: Clock, gapMs: number, read: () => Promise<T>): () => Promise<T> {
  let freeAt = Number.NEGATIVE_INFINITY;
  let next: Promise<T> | undefined;
  const begin = (): Promise<T> => {
    next = undefined;
    freeAt = clock.now() + gapMs;
    return read();
  };
  return () => {
    if (!next && clock.now() >= freeAt) return begin();
    next ??= sleep(clock, freeAt - clock.now()).then(begin);
    return next;
  };
}
