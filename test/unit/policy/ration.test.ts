import { describe, expect, it } from "vitest";
import { HOUR, SECOND } from "../../../src/base/clock.ts";
import { Ration } from "../../../src/policy/ration.ts";
import { aPod } from "./views.ts";

const evictions = (count: number, startAt = HOUR) =>
  Array.from({ length: count }, (_, index) => ({ how: "evict", pod: aPod(`web-${index}`), startAt }));

describe("a drain's share of the evictions in flight", () => {
  it.each([
    [1, 110],
    [2, 110],
    [10, 24],
    [100, 2],
    [1000, 2],
  ])("among %i drains, lets %i of a full node's go at once", (drains, expected) => {
    expect(new Ration(drains).allow(evictions(110), 0).moves).toHaveLength(expected);
  });

  it("is free again with each answer", () => {
    const ration = new Ration(100);
    const [first, second, ...rest] = evictions(5);
    const [answered] = [first, second].map((move) => ration.sent(move, 0));
    expect(ration.allow(rest, 10).moves).toEqual([]);
    answered();
    expect(ration.allow(rest, 20).moves).toEqual([rest[0]]);
  });

  it("is not kept by requests that hang, nor taken first by their retries", () => {
    const ration = new Ration(100);
    const [first, second, ...rest] = evictions(4);
    for (const move of [first, second]) ration.sent(move, 0);
    const { wakeAt } = ration.allow(rest, SECOND);
    expect(wakeAt).toBe(5 * SECOND);
    expect(ration.allow([first, second, ...rest], wakeAt).moves).toEqual(rest);
  });

  it("holds no pod past the moment when it is due", () => {
    const ration = new Ration(100);
    const moves = evictions(10, SECOND);
    const { wakeAt } = ration.allow(moves, 0);
    expect(wakeAt).toBe(SECOND);
    expect(ration.allow(moves, wakeAt)).toEqual({ moves, wakeAt: Infinity });
  });
});
