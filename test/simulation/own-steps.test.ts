import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../src/base/clock.ts";
import { LAUNCH_HOOK, TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import { HAPPENINGS } from "./happenings.ts";
import { OnCall } from "./on-call.ts";
import { PERSON } from "./world.ts";

const BEFORE = "pre-drain.node-drainer/move-partitions";
const ALSO_BEFORE = "pre-drain.node-drainer/tell-chat";
const AFTER = "pre-terminate.node-drainer/ship-logs";

async function annotated(keys: string[], parts = {}, what: keyof typeof HAPPENINGS = "scale in") {
  const person = await OnCall.start({ story: [], settings: { DRAIN_TIMEOUT: 3600 }, ...parts });
  const { world } = person.run;
  const node = () => world.nodeOf(person.first);
  const set = (key: string, value: string | null) =>
    world.patchNode(PERSON, node(), { metadata: { annotations: { [key]: value } } });
  for (const key of keys) set(key, "");
  HAPPENINGS[what](world, {});
  const shown = () => node().metadata.annotations["node-drainer/step"];
  return { person, world, node, shown, done: (key: string) => set(key, null) };
}

describe("a user's own steps", () => {
  it("come in order, each shown on the node, through a crash and hand-overs", async () => {
    const { person, node, shown, done } = await annotated([BEFORE, ALSO_BEFORE, AFTER]);
    await person.wait(5 * SECOND);
    expect([node().spec.unschedulable, shown()]).toEqual([true, "pre-drain"]);
    done(ALSO_BEFORE);
    for (const invocation of [...person.run.lambda.running]) invocation.kill("by the test");
    await person.wait(20 * MINUTE);
    expect([person.evictedAt, shown()]).toEqual([[], "pre-drain"]);
    expect((await person.status()).instance).toMatchObject({
      ownSteps: [BEFORE, AFTER],
      wait: { blocker: expect.stringContaining(BEFORE) },
    });

    done(BEFORE);
    await person.wait(2 * SECOND);
    expect([person.evictedAt.length, shown()]).toEqual([1, "pre-drain"]);
    await person.wait(20 * MINUTE);
    expect([person.actions[0].result, shown()]).toEqual([undefined, "pre-terminate"]);
    done(AFTER);
    await person.wait(2 * SECOND);
    expect(person.actions[0].result).toBe("CONTINUE");
    expect(person.said(/^The time has come/)).toHaveLength(2);
    await person.finish();
  });

  it("that nobody ends cost no pod its orderly exit", async () => {
    const { person } = await annotated([BEFORE, AFTER]);
    const [{ result, startedAt, lasted }] = await person.finish();
    expect(result).toBe("CONTINUE");
    expect(person.evictedAt[0] - startedAt).toBeGreaterThan(45 * MINUTE);
    expect(lasted).toBeGreaterThan(59 * MINUTE);
  });

  it("hold the pods of a node whose kubelet is dead for as long as any others", async () => {
    const workloads = [{ kind: "Deployment", replicas: 2, graceSeconds: 5 }];
    const { person, world } = await annotated([BEFORE], { workloads, settings: { DRAIN_TIMEOUT: 300 } });
    world.killKubelet(person.first);
    const [{ result, startedAt }] = await person.finish();
    expect(result).toBe("CONTINUE");
    expect(person.evictedAt[0] - startedAt).toBeGreaterThan(270 * SECOND);
  });

  it("get what a Spot interruption can spare", async () => {
    const workloads = [{ kind: "Deployment", replicas: 4 }];
    const { person, shown } = await annotated(
      [BEFORE],
      { groups: [{ size: 2, spot: true }], workloads },
      "Spot interruption",
    );
    await person.wait(20 * SECOND);
    expect([person.evictedAt, shown()]).toEqual([[], "pre-drain"]);
    await person.wait(90 * SECOND);
    expect(person.evictedAt).toHaveLength(2);
    await person.finish();
  });

  it("leave no sign on a node that returns from the warm pool", async () => {
    const groups = [{ size: 2, warmPool: { state: "Running", reuse: true } }];
    const { person, world, shown, done } = await annotated([AFTER], { groups });
    await person.wait(5 * MINUTE);
    expect(shown()).toBe("pre-terminate");
    done(AFTER);
    await person.wait(2 * MINUTE);
    HAPPENINGS["scale out"](world, {});
    await person.wait(2 * MINUTE);
    expect([world.aws.stateOf(person.first), shown()]).toEqual(["InService", undefined]);
  });

  it("are among the waits of a plan", async () => {
    const { person } = await annotated([BEFORE, AFTER], {}, "person cordons");
    const planning = person.session.source.plan({ instanceId: person.first });
    await person.wait(5 * SECOND);
    const { waits } = (await planning).nodes[0];
    expect([waits[0], waits.at(-1)]).toEqual(
      [BEFORE, AFTER].map((key) => ({ kind: key.split(".")[0], reason: expect.stringContaining(key) })),
    );
  });
});

it("status tells a drain that is over, but held by another party's hook, from one under way or crashed", async () => {
  const hooks = [TERMINATE_HOOK, LAUNCH_HOOK, { ...TERMINATE_HOOK, name: "other-backup", heartbeatSeconds: 3600 }];
  const { person, done } = await annotated([AFTER], { groups: [{ size: 2, hooks }], otherHookMs: 30 * MINUTE });
  await person.wait(5 * MINUTE);
  for (const invocation of [...person.run.lambda.running]) invocation.kill("by the test");
  expect((await person.status()).instance).toMatchObject({ state: "draining", heldBy: [] });
  done(AFTER);
  await person.wait(3 * MINUTE);
  expect((await person.status()).instance).toMatchObject({
    state: "terminating",
    wait: null,
    heldBy: ["other-backup"],
    note: "drained, held by another party's hook: other-backup",
  });
});
