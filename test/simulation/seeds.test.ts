import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { generate } from "./generate.ts";
import { playSeeds, seedsFrom } from "./pool.ts";
import { explain } from "./run.ts";

const SEEDS = 60;

describe("generated clusters, stories and faults", () => {
  it(`break no invariant in ${SEEDS} seeds`, async () => {
    const results = [];
    await playSeeds({ seeds: seedsFrom(1, SEEDS), workers: 1 }, (result) => void results.push(result));
    const failures = results.filter(({ violation }) => violation).map(({ seed, violation }) => `${seed}: ${violation}`);
    expect(failures, "npm run simulate -- --seed N prints the timeline").toEqual([]);
    expect(results).toHaveLength(SEEDS);
    expect(results.filter(({ hooks }) => hooks > 0).length).toBeGreaterThan(SEEDS / 2);
  });

  it("are judged by checks that take nothing from the function but its units of time", () => {
    const folder = new URL("invariants/", import.meta.url);
    const imports = readdirSync(folder).flatMap(
      (file) => readFileSync(new URL(file, folder), "utf8").match(/src\/[^"]+/g) ?? [],
    );
    expect(new Set(imports)).toEqual(new Set(["src/base/clock.ts"]));
  });

  it("play the same every time", async () => {
    for (const seed of [1, 2, 3]) {
      const play = () => explain(generate(seed), { calls: true });
      expect(await play()).toEqual(await play());
    }
  });
});
