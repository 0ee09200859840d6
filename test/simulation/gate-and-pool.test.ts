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
