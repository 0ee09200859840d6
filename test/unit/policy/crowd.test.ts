import { describe, expect, it } from "vitest";
import { MAX_STAGGER_MS, staggerFor } from "../../../src/policy/crowd.ts";

const instances = (count: number, state: string) =>
  Array.from({ length: count }, (_, index) => ({ id: `i-${state}-${index}`, state }));

function delaysOf(waiting: number, { inService = 0, eventAge = 0 } = {}) {
  const crowd = instances(waiting, "Terminating:Wait");
  const group = { instances: [...instances(inService, "InService"), ...crowd] };
  return crowd.map(({ id }) => staggerFor(group, id, eventAge));
}

describe("invocations whose instances wait at once", () => {
  it("do not hold back up to sixteen, however large the group", () => {
    for (const waiting of [1, 2, 16]) expect(delaysOf(waiting, { inService: 500 })).toEqual(Array(waiting).fill(0));
  });

  it("each take a moment of their own in a crowd", () => {
    expect(new Set(delaysOf(100)).size).toBe(100);
  });

  it("all begin before the shortest hook times out", () => {
    for (const waiting of [17, 100, 1000]) {
      expect(Math.min(...delaysOf(waiting))).toBeGreaterThanOrEqual(0);
      expect(Math.max(...delaysOf(waiting))).toBeLessThanOrEqual(MAX_STAGGER_MS);
    }
    expect(MAX_STAGGER_MS).toBeLessThan(30_000);
  });

  it("hold back less for a late event, whose hook has less time left", () => {
    expect(Math.max(...delaysOf(100, { eventAge: 20_000 }))).toBe(MAX_STAGGER_MS - 20_000);
    expect(Math.max(...delaysOf(100, { eventAge: 60_000 }))).toBe(0);
  });

  it("do not hold back for an instance that is not waiting", () => {
    expect(staggerFor({ instances: instances(100, "Terminating:Wait") }, "i-z", 0)).toBe(0);
  });
});
