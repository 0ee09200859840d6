import { describe, expect, it } from "vitest";
import { sharedAfresh } from "../../../src/base/memo.ts";
import { VirtualClock } from "../../sandbox/memory/clock.ts";

describe("a read that is shared afresh", () => {
  it("serves the first caller at once, and all who come just after with one later read", async () => {
    const clock = new VirtualClock();
    const start = clock.now();
    const begun = [];
    const read = sharedAfresh(clock, 100, async () => begun.push(clock.now() - start));
    expect(await clock.finish(Promise.all([read(), read(), read()]))).toEqual([1, 2, 2]);
    await clock.run(500);
    expect([await read(), begun.slice(0, 2)]).toEqual([3, [0, 100]]);
  });
});
