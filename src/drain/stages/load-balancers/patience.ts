import { backoff, iso, MINUTE, SECOND, sleep } from "../../../base/clock.ts";
import { isDenied, isThrottled, messageOf } from "../../../base/errors.ts";
import type { Needs } from "../../../worker/job.ts";
import type { Attempt, Source } from "./find.ts";

export const OUTAGE_MS = 5 * MINUTE;

const DOING_WITHOUT: Record<Source, string> = {
  "target groups": "Not waiting for target groups",
  "Classic Load Balancers": "Not waiting for Classic Load Balancers",
  TargetGroupBindings: "Going by the tags of target groups alone",
  Services: "Keeping every pod in a Service's namespace, as only the latest rbac.yaml lets Services be read",
};

/** Repeats a read until it is answered. Only a denial, or an outage of five minutes, makes the drain do without. */
export class Patience {
  /** The latest failure, while a read is being repeated. */
  trouble: string | undefined;
  troubleAt = Number.NEGATIVE_INFINITY;
  private readonly givenUp = new Set<Source>();
  private readonly downSince = new Map<Source, number>();

  constructor(private readonly job: Needs<"lock" | "random">) {}

  readonly attempt: Attempt = async (source, read) => {
    const { clock, scope, log, random } = this.job;
    for (let failures = 1; !this.givenUp.has(source); failures++) {
      scope.assertOpen();
      try {
        const answer = await read();
        this.trouble = undefined;
        this.note(source, undefined);
        return answer;
      } catch (error) {
        scope.assertOpen();
        if (isDenied(error) || this.hasBeenDownTooLong(source, error)) {
          if (!this.givenUp.has(source)) log.warn(`${DOING_WITHOUT[source]}: ${messageOf(error)}`);
          this.givenUp.add(source);
          break;
        }
        this.troubleAt = clock.now();
        this.trouble = messageOf(error);
        scope.wake();
        await sleep(clock, Math.ceil(backoff(failures, SECOND / 2, 10 * SECOND) * (0.5 + random())));
      }
    }
    return undefined;
  };

  private hasBeenDownTooLong(source: Source, error: unknown): boolean {
    const { clock, lock } = this.job;
    // A service that throttles is up.
    const earlier = Date.parse(lock.noted.unansweredSince?.[source] ?? "") || this.downSince.get(source);
    const since = isThrottled(error) ? undefined : (earlier ?? clock.now());
    this.note(source, since);
    return since !== undefined && clock.now() - since > OUTAGE_MS;
  }

  /** On the Lease as well, so that the five minutes do not start again with the next invocation. */
  private note(source: Source, since: number | undefined): void {
    const { lock } = this.job;
    if (since === undefined) this.downSince.delete(source);
    else this.downSince.set(source, since);
    const { [source]: noted, ...others } = lock.noted.unansweredSince ?? {};
    const text = since === undefined ? undefined : iso(since);
    if (text !== noted) lock.note({ unansweredSince: text ? { ...others, [source]: text } : others });
  }
}
