import { describe, expect } from "vitest";
import { TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import type { Instance } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

/** As pasted from the documentation, with a real instance's id put in. */
const sampleEvent = ({ id }: Instance, detail = {}) => ({
  version: "0",
  id: "12345678-1234-1234-1234-123456789012",
  "detail-type": "EC2 Instance-terminate Lifecycle Action",
  source: "aws.autoscaling",
  account: "111122223333",
  time: new Date().toISOString(),
  region: "eu-west-1",
  resources: [],
  detail: {
    LifecycleActionToken: "87654321-4321-4321-4321-210987654321",
    AutoScalingGroupName: GROUP,
    LifecycleHookName: TERMINATE_HOOK.name,
    EC2InstanceId: id,
    LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
    ...detail,
  },
});

async function expectNothingChanged(world: World) {
  expect(world.writes()).toEqual([]);
  // A group without our hooks is noted as reported.
  const leases = await world.leases();
  expect(leases.filter(({ metadata }) => !JSON.stringify(metadata.annotations).includes("unprotectedSince"))).toEqual(
    [],
  );
  expect(world.aws.actions.filter(({ endedAt, heartbeats }) => endedAt || heartbeats.length > 0)).toEqual([]);
}

const ignored = (reason: RegExp) => ({ outcome: "ignored", reason: expect.stringMatching(reason) });

describe.concurrent("nothing is changed, and the answer says why,", () => {
  scenario("for a group of another cluster, even one whose name begins alike", async (world) => {
    world.addGroup({ name: GROUP, tags: { [`kubernetes.io/cluster/${world.clusterName}-2`]: "owned" } });
    const theirs = await world.nodeRunning(deployment("web"));
    world.aws.scaleIn(theirs.id);

    expect(await world.answerTo(world.action(theirs).event)).toMatchObject(ignored(/cluster/));
    await world.sweep();
    await expectNothingChanged(world);
  });

  scenario("for someone else's hook", async (world) => {
    world.addGroup({ name: GROUP, hooks: [{ name: "Terminate-LC-Hook", transition: "terminate" }] });
    const leaving = await world.nodeRunning(deployment("web"));
    world.aws.scaleIn(leaving.id);

    expect(await world.answerTo(world.action(leaving).event)).toMatchObject(ignored(/Terminate-LC-Hook/));
    await world.sweep();
    await expectNothingChanged(world);
  });

  scenario("for a sample event with the id of an instance in service", async (world) => {
    const serving = await world.nodeRunning(deployment("web"));
    const forged = {
      ...sampleEvent(serving),
      source: "aws.ec2",
      "detail-type": "EC2 Spot Instance Interruption Warning",
    };

    expect(await world.fn.invoke(sampleEvent(serving))).toMatchObject(ignored(/InService/));
    const detail = { "instance-id": serving.id, "instance-action": "terminate" };
    expect(await world.fn.invoke({ ...forged, detail })).toMatchObject(ignored(/Spot/));
    await expectNothingChanged(world);
  });

  scenario("for an event that is replayed after its instance came back from the warm pool", async (world) => {
    world.addGroup({ name: GROUP, warmPool: { state: "Running", reuse: true, maxPrepared: 1 } });
    const reused = await world.addNode();
    world.aws.scaleIn(reused.id);
    const { event } = await world.ending(reused);
    await world.reaches(reused, "Warmed:Running");
    world.scaleOut(GROUP);
    await world.reaches(reused, "InService");
    await world.fn.idle();
    const before = world.writes();

    expect(await world.fn.invoke(event)).toMatchObject(ignored(/InService/));
    expect(world.writes()).toEqual(before);
  });

  scenario("for a payload that asks for nothing, with a list of what is accepted", async (world) => {
    await world.nodeRunning(deployment("web"));
    const testNotice = {
      Event: "autoscaling:TEST_NOTIFICATION",
      AutoScalingGroupName: GROUP,
      Service: "AWS Auto Scaling",
    };
    const viaSns = { Records: [{ EventSource: "aws:sns", Sns: { Message: JSON.stringify(testNotice) } }] };

    for (const payload of [{ key1: "value1", key2: "value2", key3: "value3" }, {}, testNotice, viaSns]) {
      const answer = await world.fn.invoke(payload);
      expect(answer.outcome).toBe("ignored");
      expect(JSON.stringify(answer.accepts)).toContain("sweep");
    }
    expect([world.aws.calls, world.audit()]).toEqual([[], []]);
  });
});

describe.concurrent("an error names the field", () => {
  scenario("of a malformed event or setting", { expectsFailures: true }, async (world) => {
    const instance = await world.addNode();
    await expect(world.fn.invoke(sampleEvent(instance, { EC2InstanceId: 7 }))).rejects.toThrow(/EC2InstanceId/);
    await expect(world.fn.invoke(sampleEvent(instance, { LifecycleHookName: undefined }))).rejects.toThrow(
      /LifecycleHookName/,
    );

    world.fn.configure({ DRAIN_TIMEOUT: "soon" });
    await expect(world.sweep()).rejects.toThrow(/DRAIN_TIMEOUT/);
    world.fn.configure({ DRAIN_TIMEOUT: "", CLUSTER_NAME: "" });
    await expect(world.sweep()).rejects.toThrow(/CLUSTER_NAME/);
    expect([world.aws.calls, world.audit()]).toEqual([[], []]);
  });
});

describe.concurrent("a group is ours", () => {
  const ownHook = { settings: { HOOK_NAMES: "legacy-*, drain" } };
  scenario("under each of the three tags, with a hook that HOOK_NAMES lists", ownHook, async (world) => {
    const { clusterName } = world;
    const tagSets = [
      { "eks:cluster-name": clusterName },
      { KubernetesCluster: clusterName },
      { [`kubernetes.io/cluster/${clusterName}`]: "shared" },
    ];
    world.loseEvents();
    for (const [index, tags] of tagSets.entries()) {
      const name = `group (${index}) & co`;
      world.addGroup({ name, tags, hooks: [{ name: index ? `legacy-${index}` : "drain", transition: "terminate" }] });
      world.aws.scaleIn((await world.addNode({}, undefined, name)).id);
    }

    await world.sweep();
    expect(world.aws.actions.map(({ result }) => result)).toEqual(["CONTINUE", "CONTINUE", "CONTINUE"]);
  });

  scenario("costs only its own record of a batch, and an unknown key is named", async (world) => {
    world.loseEvents();
    const leaving = await world.nodeRunning(deployment("web"));
    world.aws.scaleIn(leaving.id);
    const { event } = await until("the hook opens", () => world.action(leaving));
    const bad = { ...event, detail: { ...event.detail, EC2InstanceId: `arn:aws:ec2:::instance/${leaving.id}` } };
    const Records = [bad, event, { action: "status", gruop: GROUP }].map((body) => ({ body: JSON.stringify(body) }));

    expect((await world.fn.invoke({ Records })).answers).toMatchObject([
      { outcome: "failed", reason: expect.stringContaining("EC2InstanceId") },
      { outcome: "completed", result: "CONTINUE" },
      { outcome: "status", warnings: [expect.stringContaining("gruop")] },
    ]);
  });
});
