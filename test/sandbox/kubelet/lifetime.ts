import type { Clock } from "../../../src/base/clock.ts";
import { ApiError, backoff } from "../client.ts";

/** The timers and retries of one process. They all stop when it ends. */
export class Lifetime {
  over = false;
  readonly #clock: Clock;
  readonly #onError: (error: Error) => void;
  readonly #timers = new Set<() => void>();

  constructor(clock: Clock, onError: (error: Error) => void) {
    this.#clock = clock;
    this.#onError = onError;
  }

  /** `Infinity` means never. The returned function cancels. */
  after(ms: number, callback: () => void): () => void {
    if (this.over || ms === Infinity) return () => {};
    const cancel = this.#clock.after(Math.max(0, ms), () => {
      this.#timers.delete(cancel);
      callback();
    });
    this.#timers.add(cancel);
    return () => {
      this.#timers.delete(cancel);
      cancel();
    };
  }

  /** Tries until `work` succeeds. Never settles if the process ends first, so nothing after it runs. */
  persist<T>(work: (failures: number) => Promise<T>): Promise<T> {
    return new Promise((resolve) => {
      const attempt = async (failures: number) => {
        if (this.over) return;
        try {
          const result = await work(failures);
          if (!this.over) resolve(result);
        } catch (error) {
          const ourMistake = error instanceof TypeError || (error instanceof ApiError && isRefusal(error.status));
          if (ourMistake) this.#onError(error);
          else this.after(backoff(failures), () => attempt(failures + 1));
        }
      };
      attempt(0);
    });
  }

  end() {
    this.over = true;
    for (const cancel of this.#timers) cancel();
    this.#timers.clear();
  }
}

const isRefusal = (status: number) => [400, 405, 415, 422].includes(status);
