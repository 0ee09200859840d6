import { describe, expect, it } from "vitest";
import { generate } from "./generate.ts";
import { playSeeds } from "./pool.ts";
import { explain } from "./run.ts";

const SEEDS = 500;

describe("generated clusters, stories and faults", () => {
  it(`break no invariant in ${SEEDS} seeds`, async () => {
    const results = [];
    await playSeeds({ first: 1, count: SEEDS, workers: 1 }, (result) => void results.push(result));
    const failures = results.filter(({ violation }) => violation).map(({ seed, violation }) => `${seed}: ${violation}`);
    expect(failures, "npm run simulate -- --seed N prints the timeline").toEqual([]);
    expect(results).toHaveLength(SEEDS);
    expect(results.filter(({ hooks }) => hooks > 0).length).toBeGreaterThan(SEEDS / 2);
  }, 600_000);

  it("play the same every time", async () => {
    for (const seed of [1, 2, 3]) {
      const play = () => explain(generate(seed), { calls: true });
      expect(await play()).toEqual(await play());
    }
  });
});
