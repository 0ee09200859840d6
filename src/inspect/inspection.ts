import { messageOf } from "../base/errors.ts";
import type { Scheduling } from "../model/scheduling.ts";
import type { SetUp } from "../model/set-up.ts";
import type { Reader } from "../worker/runtime.ts";

/** The deployed function, or why the one who asks cannot see it. */
export type Deployed = { arn?: string; timeoutMs?: number; unreadable?: string; badSettings?: string };

/** All that one `check`, `status` or `plan` works with. */
export interface Inspection extends Reader, SetUp {
  askedBy: "function" | "operator";
  deployed: Deployed;
  scheduling: Scheduling;
}

/** What could not be read. The rest of the answer is still given, with `null` where it would be a guess. */
export class Gaps {
  private readonly noted = new Set<string>();

  get errors(): string[] {
    return [...this.noted];
  }

  readonly read = <T>(what: string, reading: Promise<T>): Promise<T | undefined> =>
    reading.catch((error: unknown) => void this.noted.add(`${what} could not be read: ${messageOf(error)}`));
}
