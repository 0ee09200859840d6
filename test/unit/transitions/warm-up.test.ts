import { afterAll, expect, it, vi } from "vitest";
import { WarmUp } from "../../../src/transitions/warm-up.ts";
import { aNode, aRuntime, NOW, readyAs } from "../upkeep/views.ts";

// The files of this tier share their modules, but must not share these mocks.
vi.hoisted(() => vi.resetModules());
afterAll(() => void vi.resetModules());
/** A drain that has the job's `draining` to wait for. */
vi.mock("../../../src/drain/drain.ts", () => ({
  Drain: class {
    constructor(readonly job) {}
    step = async () => this.job.draining;
    podsLeft = async () => ["shop/web-1"];
  },
}));

const SHUTTING_DOWN = { kind: "wait", blockers: [{ kind: "shutdown" }] };

const aWarmUp = ({ node = undefined, draining = undefined }) => {
  const tracker = { find: async () => node && aNode("a", node) };
  return new WarmUp({ ...aRuntime(), times: { began: NOW }, tracker, draining, cordonDone() {} });
};

it.each([
  ["waits for a node, or for the instance to end it", {}, "warm-up"],
  ["waits for a pod that has landed, though the node is Ready", { node: {}, draining: SHUTTING_DOWN }, "shutdown"],
  ["waits for an empty node to be Ready, so that it pulls its images", { node: readyAs("False", 0) }, "warm-node"],
  ["ends once the node is Ready and empty", { node: {} }, "CONTINUE"],
])("a warm-up %s", async (_, facts, verdict) => {
  const next = await aWarmUp(facts).step();
  expect(next.kind === "wait" ? next.blockers[0].kind : next.result).toBe(verdict);
});

it.each([
  [{}, []],
  [{ node: {}, draining: SHUTTING_DOWN }, ["shop/web-1"]],
])("a warm-up that is out of time is never abandoned, and names any pod that is left", async (facts, pods) => {
  const warmUp = aWarmUp(facts);
  await warmUp.step();
  expect(await warmUp.timeUp("something")).toMatchObject({ result: "CONTINUE", pods });
});
