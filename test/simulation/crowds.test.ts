import { describe, expect, it } from "vitest";
import { SECOND } from "../../src/base/clock.ts";
import { leaveAtOnce, outcomeOf } from "./crowd.ts";

const allWell = (completed: number) => ({ violations: [], failures: [], completed });

describe("under the account's rate limits", () => {
  it.each([0.2, 5, 40])("100 instances of 10 groups leave under 30 s hooks, with a sweep at %s s", async (sweepAt) => {
    const crowd = await leaveAtOnce({ groups: 10, each: 10, hookSeconds: 30, firstSweepAt: sweepAt * SECOND });
    const outcome = await outcomeOf(crowd, 100);
    expect(outcome).toMatchObject(allWell(100));
    expect(outcome.throttledShare).toBeLessThan(0.1);
  });

  it("100 of one group leave without one call being throttled", async () => {
    const crowd = await leaveAtOnce({ groups: 1, each: 100, hookSeconds: 30, firstSweepAt: 50 * SECOND });
    expect(await outcomeOf(crowd, 100)).toMatchObject({ ...allWell(100), throttledShare: 0 });
  });

  it("100 of as many groups, which cannot know of each other, keep their 30 s hooks", async () => {
    const crowd = await leaveAtOnce({ groups: 100, each: 1, hookSeconds: 30, firstSweepAt: 40 * SECOND });
    expect(await outcomeOf(crowd, 100)).toMatchObject(allWell(100));
  });

  it.each([300])("%s of 10 groups leave, and no invocation fails", async (count) => {
    const crowd = await leaveAtOnce({ groups: 10, each: count / 10 });
    expect(await outcomeOf(crowd, count)).toMatchObject(allWell(count));
  });
});
