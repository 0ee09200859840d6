import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { Pace } from "../../../src/base/pace.ts";
import { VirtualClock } from "../../sandbox/memory/clock.ts";

function aPace() {
  const clock = new VirtualClock();
  const pace = new Pace(clock, () => 0.5);
  const timed = async (work: Promise<unknown>) => {
    const start = clock.now();
    return (await clock.finish(work.then(() => clock.now()))) - start;
  };
  /** How long each of `count` calls in a row waits. */
  const waits = async (count: number, service = "autoscaling") => {
    const all = [];
    while (all.length < count) all.push(await timed(pace.turn(service)));
    return all;
  };
  const join = (size: number, index: number) => pace.join(size, clock.now(), { index, of: size });
  const throttled = (isHeartbeat = false) => timed(pace.throttled("autoscaling", isHeartbeat, clock.now()));
  return { clock, pace, waits, join, throttled };
}

describe("an invocation's calls to AWS", () => {
  it("do not wait while it is alone, until it has made sixty", async () => {
    expect(await aPace().waits(63)).toEqual([...Array(61).fill(0), 80, 80]);
  });

  it("do not wait in a crowd of sixteen", async () => {
    const { join, waits } = aPace();
    join(16, 15);
    expect(await waits(3)).toEqual([0, 0, 0]);
  });

  it("take a moment of their own in a crowd of a hundred, and a hundredth of the rate", async () => {
    const all = [];
    for (const index of [0, 1, 50, 99]) {
      const { join, waits } = aPace();
      join(100, index);
      all.push(await waits(2));
    }
    expect(new Set(all.map(([first]) => first)).size).toBe(4);
    expect(all.map(([, second]) => second)).toEqual(Array(4).fill(6 * SECOND));
  });

  it("reach the first heartbeat before the shortest hook times out, however large the crowd", async () => {
    const { join, waits } = aPace();
    join(5000, 4999);
    const [hooks, heartbeat] = await waits(2);
    expect(hooks + heartbeat).toBeLessThan(20 * SECOND);
  });

  it("reach it in time too after many refusals, where the crowd's size is not known", async () => {
    const { throttled, waits } = aPace();
    for (let count = 0; count < 8; count++) await throttled();
    const [hooks, heartbeat] = await waits(2);
    expect(hooks + heartbeat).toBeLessThanOrEqual(5 * SECOND);
  });

  it("are no longer spaced once the crowd must be over", async () => {
    const { clock, join, waits } = aPace();
    join(100, 0);
    await clock.run(MINUTE);
    expect(await waits(10)).toEqual(Array(10).fill(0));
  });

  it("slow down with each refusal, a heartbeat less than the rest, and for that service alone", async () => {
    const { pace, throttled, waits } = aPace();
    pace.answered("autoscaling", true);
    const pauses = [];
    while (pauses.length < 4) pauses.push(await throttled());
    expect(pauses).toEqual([480, 960, 1920, 3840]);
    expect(await throttled(true)).toBe(2500);
    expect(await waits(1, "ec2")).toEqual([0]);
  });
});
