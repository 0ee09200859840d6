import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { lasted, startStory } from "./story.ts";

describe("the gate after a new root volume", () => {
  it.each([
    ["its event", {}],
    ["the sweep alone", { faults: { eventLost: 1 }, calmAfter: HOUR }],
  ])("ends after READY_TIMEOUT while the cluster is away, from %s", async (_, parts) => {
    const story = await startStory({
      settings: { DRAIN_TIMEOUT: 3600, READY_TIMEOUT: 900 },
      story: [{ at: 0, what: "replace a root volume" }],
      ...parts,
    });
    await story.until(() => story.drains()[0]?.endedAt);
    await story.pass(SECOND);
    story.world.outage = "refused";
    await story.until(() => story.gates()[0]?.endedAt, 20 * MINUTE);

    const [gate] = story.gates();
    expect(gate.result).toBe("CONTINUE");
    expect(lasted(gate)).toBeGreaterThanOrEqual(15 * MINUTE);
    expect(lasted(gate)).toBeLessThan(17 * MINUTE);
  });
});

const poolOf = (state: string) => [{ size: 2, warmPool: { state, reuse: true } }];

/** One of two instances has been scaled in, and has this moment come to rest in the pool. */
async function pooled(state: string, parts = {}) {
  const story = await startStory({ groups: poolOf(state), ...parts });
  const { aws } = story.world;
  const resting = () => story.instances.find((id) => aws.stateOf(id) === `Warmed:${state}`);
  await story.until(resting);
  return { story, world: story.world, aws, id: resting() };
}

describe("an instance that is terminated from the pool", () => {
  it.each(["Stopped", "Hibernated"])("goes at once if it is %s, even while the cluster is away", async (state) => {
    const { story, world, aws } = await pooled(state);
    world.outage = "refused";
    aws.setWarmPool("group-1", { maxPrepared: 0 });
    await story.until(() => story.drains()[1]?.endedAt);
    expect(story.drains()[1]).toMatchObject({ origin: "WarmPool", result: "CONTINUE" });
    expect(lasted(story.drains()[1])).toBeLessThan(5 * SECOND);
  });

  it("goes within seconds if it runs and is empty", async () => {
    const { story, aws } = await pooled("Running");
    aws.setWarmPool("group-1", { maxPrepared: 0 });
    await story.until(() => story.drains()[1]?.endedAt);
    expect(story.drains()[1]).toMatchObject({ origin: "WarmPool", result: "CONTINUE" });
    expect(lasted(story.drains()[1])).toBeLessThan(5 * SECOND);
    await story.finish();
  });
});
