import { describe, expect, it } from "vitest";
import { SECOND } from "../../src/base/clock.ts";
import { AwsError } from "../sandbox/aws/errors.ts";
import { leaveAtOnce, outcomeOf, spotAmidTerminations } from "./crowd.ts";

const allWell = (completed: number) => ({ violations: [], failures: [], completed });

describe("under the account's rate limits", () => {
  it.each([0.2, 40])("100 instances of 10 groups leave under 30 s hooks, with a sweep at %s s", async (sweepAt) => {
    const crowd = await leaveAtOnce({ groups: 10, each: 10, hookSeconds: 30, firstSweepAt: sweepAt * SECOND });
    expect(await outcomeOf(crowd, 100)).toMatchObject(allWell(100));
  });

  it("100 of one group keep their 30 s hooks", async () => {
    const crowd = await leaveAtOnce({ groups: 1, each: 100, hookSeconds: 30, firstSweepAt: 50 * SECOND });
    expect(await outcomeOf(crowd, 100)).toMatchObject(allWell(100));
  });

  it("100 of as many groups keep their 30 s hooks", async () => {
    const crowd = await leaveAtOnce({ groups: 100, each: 1, hookSeconds: 30, firstSweepAt: 40 * SECOND });
    expect(await outcomeOf(crowd, 100)).toMatchObject(allWell(100));
  });

  it("150 of 10 groups leave, and no invocation fails", async () => {
    const crowd = await leaveAtOnce({ groups: 10, each: 15 });
    expect(await outcomeOf(crowd, 150)).toMatchObject(allWell(150));
  });

  it("20 Spot warnings during 200 terminations have their pods evicted, or their successors started, within 10 s", async () => {
    const outcome = await spotAmidTerminations({ terminations: 200, spot: 20, at: 15 * SECOND });
    expect(outcome).toMatchObject({ ...allWell(200), unevicted: 0 });
    expect(outcome.evicted).toBeGreaterThan(0);
    expect(outcome.slowest).toBeLessThan(10);
  });

  it("a Node goes on the event of its machine's end, though Auto Scaling throttles every call", async () => {
    const { run, world, failures } = await leaveAtOnce({ groups: 1, each: 1, firstSweepAt: 600 * SECOND });
    const [{ id }] = world.aws.instancesOf("group-1");
    await run.advance(60 * SECOND, () => !!world.aws.actionsOf(id)[0]?.endedAt);
    run.lambda.onAwsCall = (action) => {
      if (action.startsWith("autoscaling:")) throw new AwsError("Throttling", "Rate exceeded");
    };
    await run.advance(120 * SECOND);
    expect([world.nodeOf(id), failures]).toEqual([undefined, []]);
  });

  it("the event of a machine's end does not fail on a cluster that is overloaded, and a sweep removes the Node", async () => {
    const { run, world, failures } = await leaveAtOnce({ groups: 1, each: 1, firstSweepAt: 300 * SECOND });
    const [{ id }] = world.aws.instancesOf("group-1");
    await run.advance(60 * SECOND, () => !!world.aws.actionsOf(id)[0]?.endedAt);
    const serve = world.cluster.serve.bind(world.cluster);
    world.cluster.serve = (request, user) =>
      Object.assign(serve(request, user), request.query?.labelSelector?.endsWith(id) && { delayMs: 60 * SECOND });
    await run.advance(120 * SECOND);
    expect([!!world.nodeOf(id), failures]).toEqual([true, []]);
    await run.advance(240 * SECOND);
    expect(world.nodeOf(id)).toBeUndefined();
  });
});
