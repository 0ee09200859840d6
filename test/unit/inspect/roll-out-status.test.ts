import { describe, expect, it } from "vitest";
import { iso, MINUTE } from "../../../src/base/clock.ts";
import { status } from "../../../src/inspect/status.ts";
import { leaseNameFor } from "../../../src/state/stored.ts";
import { soundAccount } from "./account.ts";

const ONE_AT_A_TIME = { MinHealthyPercentage: 100, MaxHealthyPercentage: 100, SkipMatching: true };
const version = (number: number) => `launch template workers version ${number}`;

/** Three instances and no hooks, so that a refresh runs by itself. */
async function threeInstances(spec = {}) {
  const account = await soundAccount({ hooks: [], ...spec });
  const { aws, ask, create } = account;
  for (const _ of [1, 2]) aws.seedInstance("workers");
  const remember = (group: string, record: object) =>
    create({
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      metadata: {
        ...{ name: leaseNameFor("group", group), namespace: "node-drainer", labels: { "node-drainer/kind": "group" } },
        annotations: { "node-drainer/record": JSON.stringify({ v: 1, group, ...record }) },
      },
      spec: {},
    });
  return { ...account, remember, look: async () => (await ask(status)).groups[0] };
}

describe("an image override", () => {
  const withImage = (aws, ImageId: string, Version: string) => ({
    MixedInstancesPolicy: {
      LaunchTemplate: {
        LaunchTemplateSpecification: { LaunchTemplateId: aws.group("workers").templateId, Version },
        Overrides: [{ InstanceType: "m7g.large", ImageId }],
      },
    },
  });
  const outdatedIn = ({ instances }) => instances.map(({ outdated }) => outdated);

  it("makes instances outdated although their version is the group's", async () => {
    const { aws, look } = await threeInstances({ imageOverride: "ami-1" });
    expect(outdatedIn(await look())).toEqual([false, false, false]);
    aws.group("workers").imageOverride = "ami-2";
    aws.seedInstance("workers");
    expect(outdatedIn(await look())).toEqual([true, true, true, false]);
  });

  it("alone says which instances a root-volume refresh has finished, during it and afterwards", async () => {
    const { aws, clock, machine, look } = await threeInstances({ imageOverride: "ami-1" });
    const DesiredConfiguration = withImage(aws, "ami-2", String(aws.newTemplateVersion("workers", { use: false })));
    aws.startRefresh("workers", { Strategy: "ReplaceRootVolume", DesiredConfiguration });
    await clock.run(10 * MINUTE, () => machine.imageOverride === "ami-2");
    // Whether Auto Scaling moves the version on too is not documented.
    machine.templateVersion = 1;
    expect(outdatedIn(await look())).toEqual([false, true, true]);
    await clock.run(10 * MINUTE);
    expect(await look()).toMatchObject({
      refresh: { status: "Successful" },
      instances: Array(3).fill({ outdated: false }),
    });
  });
});

it.each([
  [{ CheckpointPercentages: [34, 100], CheckpointDelay: 600 }, 2],
  [{ BakeTime: 600 }, 3],
])("says until when a refresh with %j soaks, and only while it does", async (preferences, replaced) => {
  const { aws, clock, look } = await threeInstances();
  const old = aws.instancesOf("workers");
  aws.newTemplateVersion("workers");
  aws.startRefresh("workers", { Preferences: { ...ONE_AT_A_TIME, ...preferences } });
  await clock.run(10 * MINUTE, () => !aws.stateOf(old[0].id));
  expect((await look()).refresh.soakingUntil).toBeNull();
  await clock.run(10 * MINUTE, () => !aws.stateOf(old[replaced - 1].id));
  const until = iso(clock.now() + 10 * MINUTE);
  await clock.run(9 * MINUTE);
  expect((await look()).refresh.soakingUntil).toBe(until);
  await clock.run(MINUTE + 5000);
  expect((await look()).refresh.soakingUntil).toBeNull();
});

describe("the versions that have failed", () => {
  async function cancelledAtItsCanary() {
    const account = await threeInstances();
    const { aws, clock } = account;
    aws.setAlarm("errors", "OK");
    aws.newTemplateVersion("workers");
    const asked = { CheckpointPercentages: [1, 100], AlarmSpecification: { Alarms: ["errors"] } };
    const id = aws.startRefresh("workers", { Preferences: { ...ONE_AT_A_TIME, ...asked } });
    await clock.run(5 * MINUTE);
    return { ...account, id };
  }

  it("include one that an alarm has stopped, before any sweep and after the template has moved on", async () => {
    const { aws, clock, look } = await cancelledAtItsCanary();
    aws.setAlarm("errors", "ALARM");
    await clock.run(5000);
    aws.newTemplateVersion("workers");
    expect(await look()).toMatchObject({ templates: [version(3)], failedVersions: [{ template: version(2) }] });
  });

  it.each([
    ["ReplicaSet shop/web has 0 of 2 replicas Ready after its pods were moved", [{ template: version(2) }]],
    ["the drain of a node was abandoned: out of time", []],
  ])("are read from the first release's reason %j", async (reason, failedVersions) => {
    const { aws, clock, id, remember, look } = await cancelledAtItsCanary();
    aws.perform("autoscaling:CancelInstanceRefresh", { AutoScalingGroupName: "workers" });
    await remember("workers", { stoppedRefresh: { id, reason, at: iso(clock.now()) } });
    expect((await look()).failedVersions).toMatchObject(failedVersions);
  });

  it("include those that failed in another group with the same launch template", async () => {
    const { clock, remember, look } = await threeInstances();
    const failure = (template: string) => ({ template, refresh: "r", reason: "why", at: iso(clock.now()) });
    await remember("other", { failedVersions: [failure(version(2)), failure("launch template other version 2")] });
    expect((await look()).failedVersions).toMatchObject([{ template: version(2), reason: "why" }]);
  });
});
