import { SECOND } from "../../../src/base/clock.ts";
import type { Throttle } from "./types.ts";

/** Full until it is first used. */
export class TokenBucket {
  #last?: { tokens: number; at: number };

  take({ burst, perSecond }: Throttle, now: number): boolean {
    const last = this.#last ?? { tokens: burst, at: now };
    const tokens = Math.min(burst, last.tokens + ((now - last.at) / SECOND) * perSecond);
    this.#last = { tokens: tokens >= 1 ? tokens - 1 : tokens, at: now };
    return tokens >= 1;
  }
}
