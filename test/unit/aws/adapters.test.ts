import { AutoScalingClient, RecordLifecycleActionHeartbeatCommand } from "@aws-sdk/client-auto-scaling";
import { mockClient } from "aws-sdk-client-mock";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { createCloud } from "../../../src/aws/cloud.ts";
import { patiently } from "../../../src/aws/retry.ts";
import { createSdk } from "../../../src/aws/sdk.ts";
import { Scope } from "../../../src/base/scope.ts";
import { carriesClusterTag } from "../../../src/model/group.ts";
import { VirtualClock } from "../../sandbox/memory/clock.ts";

const ACTION = { group: "workers", hook: "node-drainer-terminate", instanceId: "i-01234567" };
const failure = (name: string, httpStatusCode?: number, message = "made up") =>
  Object.assign(new Error(message), { name, $metadata: { httpStatusCode } });

function cloudOver(api) {
  const clock = new VirtualClock();
  return {
    ...createCloud(
      patiently(api, new Scope(clock), () => 0.5),
      clock,
    ),
    finish: (work) => clock.finish(work),
  };
}

describe("an invocation's calls", () => {
  const [READ, HEARTBEAT] = ["autoscaling:DescribeInstanceRefreshes", "autoscaling:RecordLifecycleActionHeartbeat"];

  function anInvocation(answer?: object) {
    const clock = new VirtualClock();
    const account = { throttled: false, sentAt: [] };
    const api = async () => {
      account.sentAt.push(clock.now());
      if (account.throttled) throw failure("Throttling", 400);
      return answer;
    };
    const aws = patiently(api, new Scope(clock), () => 0.5);
    const make = async (action: string, length = 1) => {
      const start = clock.now();
      await clock.finish(Promise.allSettled(Array.from({ length }, () => aws(action, {}))));
      return account.sentAt.splice(0).map((at) => at - start);
    };
    return { account, make };
  }

  it.each([READ, HEARTBEAT])("repeat a throttled %s less often once every hook is known to last", async (action) => {
    const triesUnder = async (...timeouts: number[]) => {
      const { account, make } = anInvocation({
        LifecycleHooks: timeouts.map((HeartbeatTimeout) => ({ HeartbeatTimeout })),
      });
      await make("autoscaling:DescribeLifecycleHooks");
      account.throttled = true;
      return (await make(action)).length;
    };
    expect(await triesUnder(1800, 300)).toBeLessThan((await triesUnder(1800, 30)) / 2);
  });

  it("are spaced after sixty to one service, but never a heartbeat", async () => {
    const { make } = anInvocation();
    expect(await make(READ, 62)).toEqual([...Array(60).fill(0), 80, 160]);
    expect([await make(HEARTBEAT), await make("ec2:DescribeInstances")]).toEqual([[0], [0]]);
  });

  it("are repeated more often, when throttled, if a hook depends on them", async () => {
    const { account, make } = anInvocation();
    const triesOf = async (action: string) => {
      account.throttled = true;
      const { length } = await make(action);
      account.throttled = false;
      return length;
    };
    expect(await triesOf(READ)).toBeGreaterThan(10);
    await make(HEARTBEAT);
    expect(await triesOf(READ)).toBeLessThan(6);
    expect(await triesOf(HEARTBEAT)).toBeGreaterThan(30);
  });
});

describe("a call to AWS", () => {
  it.each([
    ["RateExceeded", 400],
    ["Throttling", 400],
    ["InternalFailure", 500],
    ["TimeoutError", undefined],
  ])("is repeated after %s", async (name, status) => {
    const cloud = cloudOver(vi.fn().mockRejectedValueOnce(failure(name, status)).mockResolvedValue({}));
    expect(await cloud.finish(cloud.hooks.heartbeat(ACTION))).toBe(true);
  });

  it("that is denied fails at once, naming the permission", async () => {
    const api = vi.fn().mockRejectedValue(failure("AccessDenied", 403));
    const cloud = cloudOver(api);
    await expect(cloud.finish(cloud.hooks.heartbeat(ACTION))).rejects.toThrow(
      "autoscaling:RecordLifecycleActionHeartbeat",
    );
    expect(api).toHaveBeenCalledOnce();
  });

  it.each([
    ["TimeoutError", "it could end the next wait"],
    ["Throttling", "its verdict may no longer hold"],
  ])("that completes a hook is not repeated blindly after %s, as %s", async (name) => {
    const api = vi.fn().mockRejectedValue(failure(name));
    const cloud = cloudOver(api);
    await expect(cloud.finish(cloud.hooks.complete(ACTION, "CONTINUE"))).rejects.toThrow(name);
    expect(api).toHaveBeenCalledOnce();
  });

  it("tells an ended action from any other ValidationError", async () => {
    const scaling = mockClient(AutoScalingClient);
    onTestFinished(() => scaling.restore());
    scaling
      .on(RecordLifecycleActionHeartbeatCommand)
      .rejectsOnce(failure("ValidationError", 400, "No active Lifecycle Action found with instance ID i-01234567"))
      .rejectsOnce(failure("ValidationError", 400, "1 validation error detected"));
    const cloud = cloudOver(createSdk().api);
    expect(await cloud.hooks.heartbeat(ACTION)).toBe(false);
    await expect(cloud.hooks.heartbeat(ACTION)).rejects.toThrow("1 validation error");
  });

  it("is not made for an empty list of ids, which AWS would read as everything", async () => {
    const api = vi.fn();
    const cloud = cloudOver(api);
    expect([await cloud.groups.members([]), await cloud.machines.many([])]).toEqual([[], new Map()]);
    expect(api).not.toHaveBeenCalled();
  });

  it("serves all who ask about a machine at the same moment", async () => {
    const api = vi
      .fn()
      .mockResolvedValue({ Reservations: [{ Instances: [{ InstanceId: "i-1", State: { Name: "running" } }] }] });
    const { machines } = cloudOver(api);
    expect(await Promise.all([machines.one("i-1"), machines.one("i-2")])).toMatchObject([
      { state: "running" },
      { state: "unknown" },
    ]);
    expect(api).toHaveBeenCalledOnce();
  });
});

describe("a group is the cluster's", () => {
  it.each([
    [{ "kubernetes.io/cluster/prod": "shared" }, true],
    [{ "eks:cluster-name": "prod" }, true],
    [{ KubernetesCluster: "prod" }, true],
    [{ "kubernetes.io/cluster/prod-2": "owned", "eks:cluster-name": "prod-2", Name: "prod" }, false],
  ])("when tagged %j: %s", (tags, ours) => {
    expect(carriesClusterTag(new Map(Object.entries(tags)), "prod")).toBe(ours);
  });
});

describe("the cluster token", () => {
  it.each([
    ["eu-west-1", "sts.eu-west-1.amazonaws.com"],
    ["us-gov-west-1", "sts.us-gov-west-1.amazonaws.com"],
    ["cn-north-1", "sts.cn-north-1.amazonaws.com.cn"],
  ])("in %s is signed for %s", async (region, host) => {
    const token = await createSdk({ region }).clusterToken("prod");
    const url = new URL(Buffer.from(token.replace("k8s-aws-v1.", ""), "base64url").toString());
    expect([url.host, url.searchParams.get("X-Amz-SignedHeaders")]).toEqual([host, "host;x-k8s-aws-id"]);
  });
});
