import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { isReady } from "../sandbox/memory/eviction.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import { OnCall } from "./on-call.ts";
import type { Plan } from "./plan.ts";
import { aRollOut } from "./roll-outs.ts";
import { stuck } from "./scenarios.ts";
import { lasted, startStory } from "./story.ts";
import type { Workload } from "./workloads.ts";

const DEFAULTS = { DRAIN_TIMEOUT: 3600, READY_TIMEOUT: 900, KEEP_SERVING: undefined };
const web: Workload = { kind: "Deployment", startMs: 20 * SECOND };
const oneByOne = { strategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } } };

const podsIn = ({ cluster }) => cluster.store.all(KINDS.pods, ({ metadata }) => metadata.labels?.app === "app-1");
const isUp = (pod) => isReady(pod) && !pod.metadata.deletionTimestamp;

/** Notes the fewest pods of the first workload that were Ready at any moment, and the most that existed. */
function watchReplicas(world) {
  const seen = { fewest: Number.POSITIVE_INFINITY, most: 0 };
  world.cluster.store.listen(KINDS.pods, () => {
    seen.fewest = Math.min(seen.fewest, podsIn(world).filter(isUp).length);
    seen.most = Math.max(seen.most, podsIn(world).filter(({ metadata }) => !metadata.deletionTimestamp).length);
  });
  return seen;
}

/** The workloads run on the first `size` nodes, and one more node has joined since. */
async function withSpareNode(parts: Partial<Plan>) {
  const settings = { ...DEFAULTS, ...parts.settings };
  const story = await startStory({ groups: [{ size: 1 }], mayReplaceFirst: true, story: [], ...parts, settings });
  const spare = story.world.aws.scaleOut("group-1").id;
  await story.until(() => story.gates()[0]?.result);
  await story.pass(MINUTE);
  const drain = async (instances = story.instances) => {
    for (const id of instances) story.world.aws.scaleIn(id);
    await story.until(() => story.drains().length > 0 && story.drains().every(({ result }) => result), 2 * HOUR);
    return story.drains();
  };
  const reserve = (taints = [{ key: "example.com/reserved", effect: "NoSchedule" }]) =>
    story.world.patchNode(undefined, story.world.nodeOf(spare), { spec: { taints } });
  return { ...story, spare, drain, reserve, replicas: watchReplicas(story.world) };
}

describe("a drain takes no more at once than the workload's own rolling update:", () => {
  it.each<[string, Workload, number]>([
    ["a quarter of 20 replicas", { ...web, replicas: 20 }, 15],
    ["a quarter of 60, to the last round", { ...web, replicas: 60, startMs: 5 * SECOND }, 45],
    ["a quarter under Recreate", { ...web, replicas: 8, spec: { strategy: { type: "Recreate" } } }, 6],
    ["none under maxUnavailable: 0", { ...web, replicas: 4, spec: oneByOne }, 4],
    ["none of a single replica", web, 1],
    ["none under a budget of minAvailable: 1", { ...web, budgets: [{ minAvailable: 1 }] }, 1],
    ["none under a budget of maxUnavailable: 0", { ...web, replicas: 2, budgets: [{ maxUnavailable: 0 }] }, 2],
    ["none of 60 under such a budget", { ...web, replicas: 60, startMs: SECOND, budgets: [{ maxUnavailable: 0 }] }, 60],
    ["what a budget allows", { ...web, replicas: 8, budgets: [{ maxUnavailable: 5 }] }, 3],
    ["one of a StatefulSet", { ...web, kind: "StatefulSet", replicas: 5 }, 4],
    ["a quarter of an operator's", { ...web, kind: "Operator", replicas: 8 }, 6],
    ["a quarter of a ReplicationController's", { ...web, kind: "ReplicationController", replicas: 5 }, 3],
  ])("%s", async (_, workload, fewest) => {
    const { drain, replicas, finish } = await withSpareNode({ workloads: [workload] });
    const [ending] = await drain();
    expect([ending.result, replicas.fewest]).toEqual(["CONTINUE", fewest]);
    expect(lasted(ending)).toBeLessThan(4 * MINUTE);
    await finish();
  });

  it.each([1, 2, 3, 4])(
    "a StatefulSet of three keeps its majority when its three nodes leave (seed %s)",
    async (seed) => {
      const workloads: Workload[] = [{ ...web, kind: "StatefulSet", replicas: 3 }];
      const { drain, replicas } = await withSpareNode({ seed, groups: [{ size: 3 }], workloads });
      await drain();
      expect(replicas.fewest).toBe(2);
    },
  );

  it("also where the drain that took the last pod is over", async () => {
    const workloads: Workload[] = [{ kind: "StatefulSet", replicas: 3, startMs: 6 * MINUTE }];
    const { drain, replicas, instances, pass, until, world } = await withSpareNode({
      groups: [{ size: 3 }],
      workloads,
    });
    await until(() => podsIn(world).every(isUp));
    replicas.fewest = 3;
    await drain([instances[0]]);
    await pass(3 * MINUTE);
    await drain([instances[1]]);
    expect(replicas.fewest).toBe(2);
  });

  it("and a pod that was down before takes nothing from the allowance", async () => {
    const workloads: Workload[] = [{ ...web, kind: "StatefulSet", replicas: 3 }];
    const { drain, world, instances, runsOn, pass } = await withSpareNode({ groups: [{ size: 3 }], workloads });
    world.kubelets.setReady(runsOn(instances[2])[0], false);
    await pass(10 * SECOND);
    expect(lasted((await drain([instances[0]]))[0])).toBeLessThan(15 * SECOND);
  });

  it("and a successor serves only after minReadySeconds", async () => {
    const { drain, instances, spare, runsOn } = await withSpareNode({
      workloads: [{ ...web, spec: { minReadySeconds: 15 } }],
    });
    await drain();
    expect(runsOn(instances[0])[0].signalledAt - runsOn(spare)[0].startedAt).toBeGreaterThanOrEqual(15 * SECOND);
  });
});

describe("the pace gives way", () => {
  it("to the node that has less time, which does not keep the last replica", async () => {
    const groups = [{ size: 1 }, { size: 1, policy: { "drain-timeout": "25s" } }];
    const { world, instances, replicas, runsOn, pass } = await withSpareNode({
      groups,
      workloads: [{ ...web, replicas: 2, graceSeconds: 5 }],
    });
    world.aws.scaleIn(instances[0]);
    world.aws.scaleIn(instances[1]);
    await pass(2 * MINUTE);
    expect([replicas.fewest, runsOn(instances[1])[0].end]).toEqual([1, "stopped"]);
  });

  it("before it would cost a pod its grace period", async () => {
    const slow: Workload = { kind: "StatefulSet", replicas: 2, stopMs: 45 * MINUTE, graceSeconds: 50 * 60 };
    const { drain, instances, runsOn } = await withSpareNode({ workloads: [slow] });
    expect(await drain()).toMatchObject([{ result: "CONTINUE" }]);
    expect(runsOn(instances[0]).map(({ end }) => end)).toEqual(["stopped", "stopped"]);
  });
});

describe("successor first", () => {
  it("starts every successor at once on Spot", async () => {
    const { world, instances, spare, runsOn, pass, replicas } = await withSpareNode({
      groups: [{ size: 1, spot: true }],
      workloads: [{ ...web, replicas: 8, startMs: 50 * SECOND }],
    });
    world.aws.interruptSpot(instances[0]);
    await pass(5 * SECOND);
    expect(podsIn(world).filter(({ spec }) => spec.nodeName === world.nodeOf(spare).metadata.name)).toHaveLength(8);
    await pass(2 * MINUTE);
    expect([replicas.fewest, runsOn(instances[0]).filter(({ end }) => end === "stopped").length]).toEqual([6, 8]);
  });

  it.each([false, true])("gives a pod that stays its label back (after a crash: %s)", async (crashes) => {
    const { world, lambda, instances, reserve, pass, until, drains } = await withSpareNode({
      groups: [{ size: 1, retainOnAbandon: true }],
      workloads: [{ ...web, budgets: [{ minAvailable: 1 }] }],
      settings: { DRAIN_TIMEOUT: 300 },
    });
    reserve();
    const [{ metadata }] = podsIn(world);
    world.aws.scaleIn(instances[0]);
    await until(() => podsIn(world).length === 2);
    if (crashes) for (const invocation of [...lambda.running]) invocation.kill("by the test");
    await until(() => drains()[0].result === "ABANDON");
    await pass(3 * MINUTE);
    expect(podsIn(world).map((pod) => pod.metadata)).toMatchObject([
      { uid: metadata.uid, labels: metadata.labels, ownerReferences: metadata.ownerReferences },
    ]);
  });
});

describe("a last replica that waits for room", () => {
  async function waiting() {
    const parts = { groups: [{ size: 1 }], workloads: [{ ...web, replicas: 2 }], story: [], settings: DEFAULTS };
    const person = await OnCall.start(parts);
    const { world } = person.run;
    const { id } = world.aws.scaleOut("group-1");
    await person.wait(2 * MINUTE);
    const taint = (taints) => world.patchNode(undefined, world.nodeOf(id), { spec: { taints } });
    taint([{ key: "example.com/reserved", effect: "NoSchedule" }]);
    world.aws.scaleIn(person.first);
    await person.wait(5 * MINUTE);
    expect(person.evictedAt).toHaveLength(1);
    return person;
  }

  it("has the rest of READY_TIMEOUT after a pause, however long that was", async () => {
    const person = await waiting();
    await person.pause();
    await person.wait(40 * MINUTE);
    await person.resume();
    const resumedAt = person.now;
    await person.finish();
    expect((person.evictedAt[1] - resumedAt) / MINUTE).toBeCloseTo(10, 0);
  });

  it("has as much longer as the drain is extended by", async () => {
    const person = await waiting();
    await person.extend(person.first, 2 * HOUR);
    await person.wait(3 * HOUR, () => person.evictedAt.length > 1);
    expect((person.evictedAt[1] - person.evictedAt[0]) / MINUTE).toBeCloseTo(135, 0);
  });
});

describe("a drain does not wait for what cannot happen:", () => {
  it.each<[string, Workload]>([
    ["a new version that has been failing since before it", { ...web, traits: ["failingVersion"] }],
    ["a replica that must share the node with the one that is kept", { ...web, replicas: 2, traits: ["sharesANode"] }],
    ["a helper that selects its node by name", { ...web, traits: ["pinned"] }],
    ["the end of a StatefulSet's pod", { kind: "StatefulSet", replicas: 1, traits: ["notSafeToEvict"] }],
  ])("%s", async (_, workload) => {
    const { drain } = await withSpareNode({ workloads: [workload] });
    const [ending] = await drain();
    expect([ending.result, lasted(ending) < MINUTE]).toEqual(["CONTINUE", true]);
  });

  it.each(["sharesANode", "pinned"] as const)("and a roll-out goes on past a workload that %s", async (trait) => {
    const { start, ending, record } = await aRollOut({
      workloads: [{ ...web, replicas: 2, traits: [trait] }],
      mayReplaceFirst: true,
    });
    start();
    expect([await ending(), record()?.failedVersions]).toEqual(["Successful", undefined]);
  });
});

describe("a pod that its budget holds to the deadline", () => {
  it.each([
    [30, 30],
    [600, 120],
  ])("with %s s of grace is told to stop %s s before it, and the drain is abandoned", async (graceSeconds, lead) => {
    const workloads = [{ ...stuck, kind: "StatefulSet", graceSeconds } as const];
    const { drain, instances, runsOn } = await withSpareNode({ workloads });
    const [{ result, startedAt }] = await drain();
    const [{ signalledAt, end }] = runsOn(instances[0]);
    expect([result, end]).toEqual(["ABANDON", "stopped"]);
    expect((startedAt + HOUR - signalledAt) / SECOND).toBeCloseTo(lead, -1);
  });

  it("is left alone where the group retains the instance", async () => {
    const { drain, instances, runsOn } = await withSpareNode({
      groups: [{ size: 1, retainOnAbandon: true }],
      workloads: [{ ...stuck, kind: "StatefulSet" }],
    });
    expect([(await drain())[0].result, runsOn(instances[0])[0].signalledAt]).toEqual(["ABANDON", undefined]);
  });
});

describe("a successor that has failed for longer than READY_TIMEOUT under a budget", () => {
  it("leaves the next successor its time once the budget is lifted", async () => {
    const person = await OnCall.start({
      settings: DEFAULTS,
      mayReplaceFirst: false,
      workloads: [{ kind: "Deployment", replicas: 8, budgets: [{ maxUnavailable: 1 }] }],
      story: [
        { at: 0, what: "bad image", flaw: "breaks pods" },
        { at: 0, what: "refresh", preferences: { MinHealthyPercentage: 100, MaxHealthyPercentage: 110 } },
        { at: 20 * MINUTE, what: "budgets are lifted" },
      ],
      calmAfter: 22 * MINUTE,
    });
    await person.wait(22 * MINUTE);
    const [, second, third] = person.evictedAt;
    expect(third - second).toBeGreaterThan(2 * SECOND);
  });
});
