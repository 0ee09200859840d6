import { isThrottled } from "../base/errors.ts";
import type { Observer } from "../worker/runtime.ts";

/** Being throttled is no failure: `work` is begun again for as long as there is time. */
export async function outlastThrottling<T>(
  rt: Pick<Observer, "clock">,
  until: number,
  work: () => Promise<T>,
): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!isThrottled(error) || rt.clock.now() >= until) throw error;
    }
  }
}
