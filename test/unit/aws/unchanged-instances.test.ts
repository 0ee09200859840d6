import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { createSdk } from "../../../src/aws/sdk.ts";
import { AwsModel } from "../../sandbox/aws/model.ts";
import { startAwsServer } from "../../sandbox/aws/server.ts";
import { VirtualClock } from "../../sandbox/memory/clock.ts";
import { Chance } from "../../simulation/chance.ts";

const DESCRIBE = "autoscaling:DescribeAutoScalingGroups";
const GROUPS = ["web", "kafka", "empty", "also-empty"];

let clock: VirtualClock;
let model: AwsModel;
let server: { url: string; close(): Promise<void> };
let sdk: ReturnType<typeof createSdk>;

const read = async (input = {}) => (await sdk.api(DESCRIBE, input)).AutoScalingGroups;

beforeEach(async () => {
  clock = new VirtualClock();
  model = new AwsModel({ clock });
  for (const name of GROUPS) model.addGroup({ name, tags: { note: "<Instances>größe</Instances>" } });
  for (const name of ["web", "web", "kafka"]) model.seedInstance(name);
  server = await startAwsServer(model);
  vi.stubEnv("AWS_ENDPOINT_URL", server.url);
  sdk = createSdk();
});
afterEach(() => {
  vi.unstubAllEnvs();
  sdk.disconnect();
  return server.close();
});

describe("a group's instances", () => {
  it("are parsed again only where they have changed", async () => {
    const before = await read();
    model.seedInstance("web");
    const after = await read();
    const same = after.filter(({ Instances }, index) => Instances.length > 0 && Instances === before[index].Instances);
    expect(same.map((group) => group.AutoScalingGroupName)).toEqual(["kafka"]);
  });

  it("are always those of the answer, through any change and in reads that overlap", async () => {
    const chance = new Chance(1, 1);
    for (let round = 0; round < 40; round++) {
      const group = chance.pick(GROUPS);
      const inService = model.instancesOf(group, "InService");
      const change = inService.length === 0 ? "launch" : chance.pick(["launch", "terminate", "wait", "nothing"]);
      if (change === "launch") model.scaleOut(group);
      if (change === "terminate") model.terminate(chance.pick(inService).id);
      if (change === "wait") await clock.run(60_000);
      const inputs = [{}, { AutoScalingGroupNames: [group] }, {}];
      expect(await Promise.all(inputs.map(read))).toEqual(
        inputs.map((input) => model.perform(DESCRIBE, input).AutoScalingGroups),
      );
    }
  });

  it("do not hide a refusal", async () => {
    await expect(read({ NextToken: "made-up" })).rejects.toThrow("made-up");
  });
});
