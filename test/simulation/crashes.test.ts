import { describe, expect, it } from "vitest";
import type { Plan } from "./plan.ts";
import { explain, type Simulation, simulate } from "./run.ts";
import { SCENARIOS } from "./scenarios.ts";

const resultsOf = ({ world }: Simulation) =>
  world.aws.actions.map(({ transition, result }) => `${transition} ${result}`).sort();

describe("an invocation killed before or after any one of its outside calls", () => {
  it.each(Object.keys(SCENARIOS))("does no harm to %s", async (name) => {
    const { plan, results } = SCENARIOS[name];
    const check = async (played: Plan) => {
      const run = await simulate(played);
      const good = run.violations.length === 0 && resultsOf(run).join() === results.toSorted().join();
      if (!good) expect.fail(`Wanted ${results}, got ${resultsOf(run)}\n${(await explain(played)).text}`);
      return run;
    };
    // Up to its crash, each run is the same as this one, so every one of these calls is hit.
    const { calls, writes } = (await check(plan)).lambda;
    expect(writes.size).toBeGreaterThan(0);
    for (let call = 1; call <= calls; call++) {
      // A read whose answer nobody gets might as well not have been made.
      for (const when of writes.has(call) ? (["before", "after"] as const) : (["before"] as const)) {
        const { lambda } = await check({ ...plan, crashes: [{ call, when }] });
        expect(lambda.calls).toBeGreaterThanOrEqual(call);
        if (when === "before") expect(lambda.crashedAt).toHaveLength(1);
      }
    }
  });
});
