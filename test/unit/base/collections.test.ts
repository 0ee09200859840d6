import { setImmediate } from "node:timers/promises";
import { expect, it } from "vitest";
import { mapLimited } from "../../../src/base/collections.ts";

it("limited work starts nothing more once a piece has failed", async () => {
  const started = [];
  const work = async (item: number) => {
    started.push(item);
    if (item === 1) throw new Error("refused");
    await setImmediate();
  };
  await expect(mapLimited([1, 2, 3, 4], 2, work)).rejects.toThrow("refused");
  await setImmediate();
  await setImmediate();
  expect(started).not.toContain(3);
});
