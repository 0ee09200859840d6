import { ElasticLoadBalancing } from "@aws-sdk/client-elastic-load-balancing";
import { ElasticLoadBalancingV2 } from "@aws-sdk/client-elastic-load-balancing-v2";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { AwsModel } from "../../sandbox/aws/model.ts";
import { startAwsServer } from "../../sandbox/aws/server.ts";
import { deregister, inRotation, register } from "../../sandbox/aws/targets.ts";
import { VirtualClock } from "../../sandbox/memory/clock.ts";

let clock: VirtualClock;
let model: AwsModel;
let server: { url: string; close(): Promise<void> };
let ids: string[];
let passing: Set<string>;

const credentials = { accessKeyId: "AKIAWIRETEST00000000", secretAccessKey: "made-up" };
const client = (Client) => new Client({ endpoint: server.url, maxAttempts: 1, credentials });

function balancer(kind: string, spec = {}) {
  const healthCheck = { intervalMs: 10 * SECOND, healthyAfter: 2, unhealthyAfter: 3, passes: (id) => passing.has(id) };
  const address = model.addTargetGroup({ name: "web", kind, targets: [ids[0]], healthCheck, ...spec });
  return { address, rotation: () => inRotation(model.account, address) };
}

beforeEach(async () => {
  clock = new VirtualClock();
  model = new AwsModel({ clock });
  ids = [model.seedInstance(undefined).id, model.seedInstance(undefined).id];
  passing = new Set(ids);
  server = await startAwsServer(model);
});
afterEach(() => server.close());

describe("a simulated load balancer", () => {
  it.each([
    ["application", 20],
    ["network", 130],
  ])("of kind %s keeps a new target initial for %i s", async (kind, seconds) => {
    const { address, rotation } = balancer(kind);
    register(model.account, address, ids[1]);
    await clock.run(seconds * SECOND - 1);
    expect([model.targetState(address, ids[1]), rotation()]).toEqual(["initial", [ids[0]]]);
    await clock.run(1);
    expect([model.targetState(address, ids[1]), rotation()]).toEqual(["healthy", ids]);
  });

  it.each([
    ["application", "every target", 1],
    ["classic", "none", 0],
  ])("of kind %s takes time to find its last target unhealthy, and then tries %s", async (kind, _, tried) => {
    const { address, rotation } = balancer(kind);
    passing.clear();
    await clock.run(30 * SECOND - 1);
    expect(model.targetState(address, ids[0])).toBe("healthy");
    await clock.run(1);
    expect([model.targetState(address, ids[0]), rotation().length]).toEqual(["unhealthy", tried]);
  });

  it("of kind network sends to a deregistered target for two minutes, whatever its delay", async () => {
    const { address, rotation } = balancer("network", { targets: ids, drainSeconds: 30 });
    deregister(model.account, address, ids[0]);
    await clock.run(2 * MINUTE - 1);
    expect([model.targetState(address, ids[0]), rotation()]).toEqual(["unused", ids]);
    await clock.run(1);
    expect(rotation()).toEqual([ids[1]]);
  });

  it("of kind classic has an API of its own, which calls a draining instance InService", async () => {
    const { address: LoadBalancerName } = balancer("classic", { tags: { team: "a" }, drainSeconds: 30 });
    const elb = client(ElasticLoadBalancing);
    const states = async () => (await elb.describeInstanceHealth({ LoadBalancerName })).InstanceStates;
    expect((await client(ElasticLoadBalancingV2).describeTargetGroups({})).TargetGroups).toEqual([]);
    expect((await elb.describeLoadBalancers({})).LoadBalancerDescriptions).toMatchObject([{ LoadBalancerName }]);
    expect((await elb.describeTags({ LoadBalancerNames: ["web"] })).TagDescriptions).toEqual([
      { LoadBalancerName, Tags: [{ Key: "team", Value: "a" }] },
    ]);
    await elb.deregisterInstancesFromLoadBalancer({ LoadBalancerName, Instances: [{ InstanceId: ids[0] }] });
    expect(await states()).toMatchObject([
      { State: "InService", Description: expect.stringMatching(/deregistration/) },
    ]);
    await clock.run(30 * SECOND);
    expect(await states()).toEqual([]);
    await expect(elb.describeInstanceHealth({ LoadBalancerName: "gone" })).rejects.toMatchObject({
      name: "AccessPointNotFoundException",
    });
  });

  it("allows all callers together 40 calls and then ten a second, for each API version", async () => {
    const answered = async (action: string) => {
      const calls = Array.from({ length: 50 }, (_, n) => model.call(`elasticloadbalancing:${action}`, {}, `KEY${n}`));
      return (await Promise.allSettled(calls)).filter(({ status }) => status === "fulfilled").length;
    };
    expect([await answered("DescribeTargetGroups"), await answered("DescribeLoadBalancers")]).toEqual([40, 40]);
    await clock.run(SECOND);
    expect(await answered("DescribeTargetGroups")).toBe(10);
    expect(model.calls.at(-1).error).toBe("ThrottlingException");
  });
});
