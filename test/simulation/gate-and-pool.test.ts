import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { TO_BE_DELETED } from "../sandbox/autoscaler/planner.ts";
import { TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import { launchFromPool } from "../sandbox/aws/transitions.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import { withTaint } from "./happenings.ts";
import { MEDDLING } from "./meddling.ts";
import { stuck } from "./scenarios.ts";
import { lasted, startStory } from "./story.ts";
import { deploy } from "./workloads.ts";
import { AUTOSCALER, PERSON } from "./world.ts";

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

describe("the Node of a machine that is stopped in the pool", () => {
  it("is removed by the next sweep, and the machine comes back with a new one", async () => {
    const { story, world, aws, id } = await pooled("Stopped");
    await story.until(() => !world.nodeOf(id), 70 * SECOND);
    aws.setDesired("group-1", 2);
    await story.until(() => aws.stateOf(id) === "InService", 2 * MINUTE);
    expect(world.nodeOf(id).spec.unschedulable).toBeUndefined();
    await story.finish();
  });

  it("is removed also where the cordon is cluster-autoscaler's", async () => {
    const { story, world, id } = await pooled("Stopped", { story: [{ at: 0, what: "autoscaler scales in" }] });
    await story.until(() => !world.nodeOf(id), 70 * SECOND);
  });

  it("is removed also where it carries no mark of ours", async () => {
    const { story, world, id } = await pooled("Stopped");
    const metadata = { labels: { "node-drainer/instance": null }, annotations: { "node-drainer/marks": null } };
    world.patchNode(PERSON, world.nodeOf(id), { metadata, spec: { unschedulable: null } });
    await story.until(() => !world.nodeOf(id), 2 * MINUTE);
  });

  it("stays if the machine hibernates, until it is terminated", async () => {
    const { story, world, aws, id } = await pooled("Hibernated");
    await story.pass(10 * MINUTE);
    expect(world.nodeOf(id)).toBeDefined();
    aws.setWarmPool("group-1", { maxPrepared: 0 });
    await story.until(() => !world.nodeOf(id), 3 * MINUTE);
  });

  it("stays if the machine begins to wake after the sweep has listed the pool", async () => {
    const { story, world, aws, id } = await pooled("Stopped");
    const { uid } = world.nodeOf(id).metadata;
    const { gateway } = story.lambda;
    const perform = gateway.perform.bind(gateway);
    gateway.perform = (action, ...rest) => {
      const answer = perform(action, ...rest);
      if (action === "autoscaling:DescribeWarmPool" && aws.stateOf(id) === "Warmed:Stopped") {
        aws.setDesired("group-1", 2);
        launchFromPool(aws.account, aws.account.members.get(id));
      }
      return answer;
    };
    await story.until(() => aws.stateOf(id) === "InService");
    expect(world.nodeOf(id).metadata.uid).toBe(uid);
  });

  it("stays if the request to delete it is held up until the kubelet is back", async () => {
    const { story, world, aws, id } = await pooled("Stopped");
    const { uid } = world.nodeOf(id).metadata;
    const serve = world.cluster.serve;
    let late: () => unknown;
    world.cluster.serve = (request, user) => {
      if (request.method !== "DELETE" || !request.path.startsWith("/api/v1/nodes/")) return serve(request, user);
      late = () => serve(request, user);
      return { ...serve({ ...request, method: "GET", body: undefined }, user) };
    };
    await story.until(() => late);
    aws.setDesired("group-1", 2);
    await story.until(() => world.kubeletOf.get(id).ready && world.kubeletOf.get(id).alive);
    expect(late()).toMatchObject({ status: 409 });
    expect(world.nodeOf(id).metadata.uid).toBe(uid);
  });
});

describe("the Node of a machine that ends with no drain", () => {
  it("is removed, though the cluster has no cloud controller", async () => {
    const story = await startStory({ story: [] });
    const [id] = story.instances;
    story.world.aws.perform("ec2:TerminateInstances", { InstanceIds: [id] });
    await story.until(() => !story.world.aws.stateOf(id));
    await story.until(() => !story.world.nodeOf(id), 2 * MINUTE);
    await story.finish();
  });
});

describe("a pod that its budget holds on a warming node", () => {
  async function warmedUp(state: string) {
    const story = await startStory({
      groups: [{ size: 1, warmPool: { state, reuse: false }, joinsWhileWarming: true }],
      workloads: [],
      story: [],
      // The node takes pods until a sweep finds its hook.
      faults: { eventLost: 1 },
      calmAfter: HOUR,
      firstSweepAt: 55 * SECOND,
    });
    const { aws, cluster } = story.world;
    aws.setWarmPool("group-1", { maxPrepared: 2 });
    await story.until(() => story.gates()[0] && story.world.kubeletOf.get(story.gates()[0].instanceId)?.ready);
    await story.pass(10 * SECOND);
    cluster.registry.create(KINDS.namespaces, { metadata: { name: "web" } });
    deploy(cluster, "web", stuck);
    await story.until(() => story.gates()[0].endedAt);
    await story.pass(MINUTE);
    return story.runsOn(story.gates()[0].instanceId);
  }

  it.each(["Stopped", "Hibernated"])("gets its signal and stops before the machine is %s", async (state) => {
    expect(await warmedUp(state)).toMatchObject([{ end: "stopped" }]);
  });

  it("runs on in a pool of running machines", async () => {
    expect((await warmedUp("Running")).map(({ signalledAt }) => signalledAt)).toEqual([undefined]);
  });
});

describe("cluster-autoscaler's marks on a node that was never drained", () => {
  const taintsOf = (node) => (node.spec.taints ?? []).map(({ key }) => key);
  const scaledDown = (state: string) =>
    startStory({
      groups: [{ ...poolOf(state)[0], hooks: [TERMINATE_HOOK] }],
      story: [{ at: 6 * SECOND, what: "autoscaler scales in" }],
      faults: { eventLost: 1 },
      calmAfter: HOUR,
    });

  it.each(["Stopped", "Hibernated"])("go once it has been %s in the pool and is back in service", async (state) => {
    const story = await scaledDown(state);
    const { world } = story;
    await story.until(() => story.drains()[0]?.event);
    const [action] = story.drains();
    MEDDLING["person continues the hook"](world, action);
    await story.until(() => world.aws.stateOf(action.instanceId) === `Warmed:${state}`);
    world.aws.setDesired("group-1", 2);
    await story.until(() => world.aws.stateOf(action.instanceId) === "InService");
    expect(taintsOf(world.nodeOf(action.instanceId))).toContain(TO_BE_DELETED);

    await story.pass(MINUTE);
    expect(taintsOf(world.nodeOf(action.instanceId))).not.toContain(TO_BE_DELETED);
    expect(world.nodeOf(action.instanceId).spec.unschedulable).toBeFalsy();
  });

  it("stay while it is removing the node", async () => {
    const story = await startStory({ groups: poolOf("Stopped"), story: [] });
    const { world, instances } = story;
    const node = world.nodeOf(instances[0]);
    const taints = withTaint(node, TO_BE_DELETED, "NoSchedule", `${Math.floor(story.now() / SECOND)}`);
    world.patchNode(AUTOSCALER, node, { spec: { unschedulable: true, taints } });
    await story.pass(5 * MINUTE);
    expect(taintsOf(world.nodeOf(instances[0]))).toContain(TO_BE_DELETED);
  });
});

describe("a drain into the pool that has no token", () => {
  it("does not answer the instance's next wait on the same hook", async () => {
    const story = await startStory({ groups: poolOf("Running"), faults: { eventLost: 1 }, calmAfter: HOUR });
    const { aws } = story.world;
    await story.until(() => story.drains()[0]);
    const [first] = story.drains();
    // The answer arrives but its reply is lost, and so is every try until the pool has shed the instance.
    story.lambda.onAwsCall = (action) => {
      if (action !== "autoscaling:CompleteLifecycleAction" || story.drains()[1]) return;
      if (!first.endedAt) MEDDLING["person continues the hook"](story.world, first);
      aws.setWarmPool("group-1", { maxPrepared: 0 });
      throw new Error("socket hang up");
    };
    await story.until(() => story.drains()[1]);
    await story.pass(10 * SECOND);
    expect(story.drains()[1].endedAt).toBeUndefined();
    await story.finish();
  });
});
