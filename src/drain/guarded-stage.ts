import { backoff, MINUTE, SECOND, within } from "../base/clock.ts";
import { isLasting, messageOf } from "../base/errors.ts";
import type { Hold } from "../policy/planner.ts";
import type { Job } from "../worker/job.ts";
import type { Pass, Stage, StageRun } from "./stage.ts";

/** How long a stage that keeps failing holds the pods back. */
const PATIENCE_MS = 2 * MINUTE;
const RETRY_MS = 5 * SECOND;

/** Getting the pods out comes first: a stage that is denied, fails or hangs costs its own feature and a warning. */
export class GuardedStage {
  readonly run: StageRun;
  /** By the question that was asked. */
  private readonly failing = new Map<string, { since: number; count: number; lastAt: number }>();
  private readonly warned = new Set<string>();
  private underWay = false;

  constructor(
    private readonly stage: Stage,
    private readonly job: Job,
  ) {
    this.run = stage.start(job);
  }

  /** The stage's answer, or else the hold that stands in for it. Neither, where the drain does without the stage. */
  async ask<Answer>(
    pass: Pass,
    question: keyof StageRun,
    call: (run: StageRun) => Answer,
  ): Promise<{ answer?: Awaited<Answer>; unknown?: Hold }> {
    const { clock, scope } = this.job;
    if (!this.run[question]) return {};
    if (this.underWay) return { unknown: this.doubt() };
    const askedAt = clock.now();
    let waitedOut = false;
    this.underWay = true;
    const asking = (async () => ({ answer: await call(this.run) }))().finally(() => {
      this.underWay = false;
      if (waitedOut) scope.wake();
    });
    // The wait for an answer is a hold like any other.
    const until = Math.min(pass.terms.deadline, ...pass.toEvict.map((pod) => pass.slotOf(pod).startAt));
    try {
      const answered = await within(clock, Math.max(SECOND, until - askedAt), asking);
      waitedOut = !answered;
      if (answered) this.failing.delete(question);
      return answered ?? { unknown: this.doubt() };
    } catch (error) {
      return { unknown: this.failed(pass, question, askedAt, error) };
    }
  }

  private doubt(detail = "no answer yet"): Hold {
    return { kind: "unread", subject: this.stage.reads, detail, firm: this.run.isFirmInDoubt?.() };
  }

  private failed(pass: Pass, question: keyof StageRun, askedAt: number, error: unknown): Hold | undefined {
    const { clock, log } = this.job;
    const now = clock.now();
    const earlier = this.failing.get(question);
    // A time in which the whole cluster was away says nothing about this stage.
    const { since, count } =
      earlier && askedAt - earlier.lastAt < 3 * RETRY_MS ? earlier : { since: askedAt, count: 0 };
    this.failing.set(question, { since, count: count + 1, lastAt: now });
    // Once the pods are out, waiting costs them nothing.
    if (!isLasting(error) && (now < since + PATIENCE_MS || question === "afterEmpty")) {
      pass.wakeAt(now + backoff(count + 1, SECOND / 4, RETRY_MS));
      return this.doubt(messageOf(error));
    }
    if (!this.warned.has(question))
      log.warn(`${this.stage.reads} cannot be had, so the drain goes on without: ${messageOf(error)}`);
    this.warned.add(question);
    return undefined;
  }
}
