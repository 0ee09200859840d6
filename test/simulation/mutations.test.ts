import { describe, expect, it } from "vitest";
import { MUTATIONS } from "./mutations.ts";
import { playSeeds, sourceOf } from "./pool.ts";

describe("the kept mutations", () => {
  it.each(MUTATIONS)("still apply to the source: $name", (mutation) => {
    expect(sourceOf(mutation).split(mutation.from)).toHaveLength(2);
  });

  it("are caught by the simulation, as the first one shows", async () => {
    let violation: string | undefined;
    await playSeeds({ first: 1, count: 500, workers: 1, mutation: MUTATIONS[0] }, (result) => {
      violation = result.violation;
      return violation !== undefined;
    });
    expect(violation).toMatch(/^\d+ \(/);
  }, 600_000);
});
