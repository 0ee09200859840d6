import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../src/base/clock.ts";
import { pause } from "../../src/cli/controls/pause.ts";
import { AwsError } from "../sandbox/aws/errors.ts";
import { readinessGate } from "../sandbox/ip-target-controller.ts";
import { budget, daemonSet, deployment } from "../sandbox/workloads.ts";
import { behindBalancers, failCalls, GROUP, refuse } from "./behind-balancers.ts";
import { sessionIn } from "./session.ts";

/** It serves on until its load balancer has stopped sending, as its own rolling update needs too. */
const web = (replicas: number, more = {}) => deployment("web", { replicas, startMs: 3000, stopMs: 5000, ...more });
const slowToStop = { stopMs: 125 * SECOND, graceSeconds: 150 };
const byIp = { targetType: "ip", drainSeconds: 30 } as const;
const setting = { objects: [web(2)], services: [byIp], mayReplaceFirst: true };

async function scaledIn(parts = {}, prepare = (_run) => {}) {
  const run = await behindBalancers({ ...setting, ...parts });
  prepare(run);
  run.scaleIn(...run.ids);
  await run.drained(run.ids.length);
  return run;
}

describe.each([
  ["application", {}],
  ["network", slowToStop],
])("no request fails to the IP targets of a load balancer of kind %s", (kind, stopping) => {
  it.each([
    ["a single replica", { objects: [web(1, stopping)] }],
    ["two replicas on the node", { objects: [web(2, stopping)], mayReplaceFirst: false }],
    ["two nodes that leave together", { nodes: 2, objects: [web(2, stopping)] }],
    ["a budget that goes by Ready alone", { objects: [web(2, stopping), budget("web", { minAvailable: 1 })] }],
    ["a budget that never opens", { objects: [web(1, stopping), budget("web", { minAvailable: 1 })] }],
    ["a readiness gate", { objects: [web(2, { ...stopping, spec: readinessGate("web") })] }],
    ["invocations of 90 s", { objects: [web(1, stopping)], invocationSeconds: 90 }],
  ])("with %s", async (_, parts) => {
    const run = await scaledIn({ ...parts, services: [{ ...byIp, kind, namedPort: true }] });
    expect(run.failures()).toEqual([]);
    expect(run.warnings).toEqual([]);
    expect(Math.max(...run.ended())).toBeLessThan(kind === "network" ? 330 : 90);
  });
});

describe("a successor that is an IP target", () => {
  it.each([
    ["with no budget", []],
    ["under a budget", [budget("web", { maxUnavailable: 1 })]],
  ])("lets the next pod go once its target is healthy, and holds no other workload (%s)", async (_, budgets) => {
    const run = await scaledIn({ objects: [web(4), ...budgets, deployment("other", { replicas: 2 })] });
    const times = run.signalled("web").sort((one, other) => one - other);
    expect(times).toHaveLength(4);
    for (const [index, at] of times.slice(1).entries())
      expect(at - times[index]).toSatisfy((gap: number) => gap > 18 && gap < 28);
    expect(Math.max(...run.signalled("other"))).toBeLessThan(10);
  });

  it("is not waited for where the health checks fail for the old pods too", async () => {
    const run = await scaledIn({}, ({ aws, addresses }) => {
      const group = aws.account.targetGroups.get(addresses[0]);
      group.healthCheck.passes = () => false;
      for (const target of group.targets.values()) target.health = "unhealthy";
    });
    expect(run.ended()[0]).toBeLessThan(20);
  });

  it("is given up after READY_TIMEOUT, with a warning", async () => {
    const run = await scaledIn({ services: [{ ...byIp, checkMs: 60 * MINUTE }], settings: { READY_TIMEOUT: 200 } });
    expect(Math.max(...run.signalled("web"))).toSatisfy((at: number) => at >= 200 && at < 220);
    expect(run.warnings.join()).toMatch(/Deployment default\/web has no .*READY_TIMEOUT/);
  });

  it("holds a roll-out's drain, whose pods have all gone, until it is healthy", async () => {
    const services = [{ ...byIp, kind: "network", drainSeconds: 5 } as const];
    const run = await behindBalancers({ nodes: 2, spare: 0, objects: [web(2)], services, invocationSeconds: 90 });
    run.aws.newTemplateVersion(GROUP);
    run.aws.startRefresh(GROUP, { Preferences: { MinHealthyPercentage: 100, MaxHealthyPercentage: 150 } });
    await run.drained(2);
    expect(run.ended()[0] - Math.min(...run.signalled("web"))).toSatisfy((took: number) => took > 150 && took < 180);
    expect(run.aws.refreshOf(GROUP).Status).toBe("Successful");
  });

  it("starts at once on Spot, and the old pod serves until it is healthy", async () => {
    const run = await behindBalancers({ ...setting, groups: [{ size: 1, spot: true }], objects: [web(1)] });
    run.aws.interruptSpot(run.ids[0]);
    await run.pass(5 * MINUTE);
    expect(run.failures()).toEqual([]);
  });
});

describe("the machine of an old IP target", () => {
  it.each([90, 900])("stays until the target has drained (invocations of %i s)", async (invocationSeconds) => {
    const run = await scaledIn({ objects: [web(1)], services: [{ targetType: "ip" }], invocationSeconds });
    expect(run.ended()[0] - run.signalled("web")[0]).toSatisfy((took: number) => took > 300 && took < 320);
  });

  it("stays only a minute for a controller that does not deregister it", async () => {
    const run = await scaledIn({
      nodes: 1,
      objects: [web(1)],
      services: [{ ...byIp, lagMs: 60 * MINUTE }],
      mayReplaceFirst: false,
    });
    expect(run.ended()[0]).toSatisfy((at: number) => at > 60 && at < 80);
  });
});

describe("a DaemonSet's pod that is an IP target", () => {
  const ingress = (more = {}) => daemonSet("web", { startMs: 3000, stopMs: 5000, ...more });
  const everywhere = { spec: { tolerations: [{ operator: "Exists" }] } };
  const refresh = { Preferences: { MinHealthyPercentage: 100, MaxHealthyPercentage: 200 } };

  it.each([
    ["on an empty node", { objects: [ingress()] }],
    ["beside other pods", { objects: [ingress(), deployment("other", { replicas: 2, stopMs: 25 * SECOND })] }],
    ["on two nodes that leave together", { nodes: 2, objects: [ingress()] }],
    ["under a budget that never opens", { objects: [ingress(), budget("web", { maxUnavailable: 0 })] }],
    ["where it tolerates every taint", { objects: [ingress(everywhere), deployment("other")] }],
    ["behind a Network Load Balancer", { objects: [ingress(slowToStop)], services: [{ ...byIp, kind: "network" }] }],
    ["with invocations of 90 s", { objects: [ingress(slowToStop)], invocationSeconds: 90 }],
  ])("costs no request %s", async (_, parts) => {
    const run = await scaledIn(parts);
    expect(run.failures()).toEqual([]);
    expect(run.warnings).toEqual([]);
    expect(run.signalled("web")).toHaveLength(run.ids.length);
    expect(Math.max(...run.ended()) - Math.max(...run.signalled("web"))).toBeLessThan(140);
  });

  it("is stopped last, so that one which starts again gets no time to be healthy", async () => {
    const objects = [ingress(everywhere), deployment("api", { startMs: 3000, stopMs: 5000 })];
    const run = await scaledIn({ objects, services: [byIp, { targetType: "ip", app: "api" }] });
    expect(run.signalled("web")[0] - run.signalled("api")[0]).toBeGreaterThan(300);
    expect(run.failures()).toEqual([]);
  });

  it.each(["application", "network"])("stays until the new node's is healthy (%s)", async (kind) => {
    const run = await behindBalancers({ spare: 0, objects: [ingress(slowToStop)], services: [{ ...byIp, kind }] });
    run.aws.newTemplateVersion(GROUP);
    run.aws.startRefresh(GROUP, refresh);
    await run.drained();
    expect(run.failures()).toEqual([]);
  });

  it("does not stay where no other is coming", async () => {
    const run = await scaledIn({ spare: 0, objects: [ingress()] });
    expect(run.ended()[0]).toBeLessThan(15);
  });

  it("is stopped at once on Spot, and does not start again", async () => {
    const run = await behindBalancers({ ...setting, groups: [{ size: 1, spot: true }], objects: [ingress()] });
    run.aws.interruptSpot(run.ids[0]);
    await run.pass(5 * MINUTE);
    expect(run.failures()).toEqual([]);
    expect(run.kubelets.runs.filter(({ instanceId }) => instanceId === run.ids[0])).toHaveLength(1);
  });

  it("can start again on a node that returns from the warm pool", async () => {
    // The Node of a stopped machine is deleted, and would have no taint to look at.
    const groups = [{ size: 1, warmPool: { state: "Hibernated", reuse: true } }];
    const makeRoom = ({ aws }) => aws.setWarmPool(GROUP, { maxPrepared: 2 });
    const run = await scaledIn({ groups, objects: [ingress()] }, makeRoom);
    expect(run.aws.stateOf(run.ids[0])).toBe("Warmed:Hibernated");
    expect(run.signalled("web")).toHaveLength(1);
    expect(run.failures()).toEqual([]);
    expect(run.world.nodeOf(run.ids[0]).spec.taints).not.toContainEqual(
      expect.objectContaining({ key: expect.stringContaining("node-drainer"), effect: "NoSchedule" }),
    );
  });

  it("is stopped even where the node may not be changed", async () => {
    const changesNode = ({ method, path }) => method === "PATCH" && /nodes\/[^/]+$/.test(path);
    const run = await scaledIn({ objects: [ingress()] }, (run) => refuse(run, changesNode));
    expect(run.failures()).toEqual([]);
    expect(run.signalled("web")).toHaveLength(1);
  });

  it("is not stopped under a pause that a silent watch has hidden", async () => {
    const objects = [ingress(), deployment("other", { stopMs: 25 * SECOND })];
    const run = await behindBalancers({ ...setting, objects });
    const { cluster, clock } = run.world;
    const watch = cluster.watch.bind(cluster);
    cluster.watch = (request, onEvent, user) => watch(request, /leases/.test(request.path) ? () => {} : onEvent, user);
    run.scaleIn(...run.ids);
    await run.pass(MINUTE, () => run.signalled("other").length > 0);
    await clock.finish(pause(sessionIn(run.world, run.lambda), GROUP));
    await run.pass(MINUTE);
    expect([run.signalled("other").length, run.signalled("web")]).toEqual([1, []]);
  });

  it("is the only DaemonSet pod that is stopped", async () => {
    const run = await scaledIn({ objects: [ingress(), daemonSet("logs")] });
    expect(run.signalled("logs")).toEqual([]);
  });

  it("is named by plan", async () => {
    const run = await behindBalancers({ ...setting, objects: [ingress(), daemonSet("logs"), deployment("other")] });
    const asking = sessionIn(run.world, run.lambda).source.plan({ instanceId: run.ids[0] });
    const [{ waits, pods }] = (await run.world.clock.finish(asking)).nodes;
    expect(waits.map(({ reason }) => reason)).toContainEqual(
      expect.stringMatching(/^DaemonSet pod default.web-.* to stop/),
    );
    expect(pods.map(({ owner, action, step }) => [owner.split(/[/-]/)[1], action, step])).toEqual([
      ["other", "replace-first", 1],
      ["web", "evict", 2],
      ["logs", "leave", null],
    ]);
  });
});

it("plan names the waits for IP targets, and changes nothing", async () => {
  const run = await behindBalancers(setting);
  const asking = sessionIn(run.world, run.lambda).source.plan({ instanceId: run.ids[0] });
  const [{ waits }] = (await run.world.clock.finish(asking)).nodes;
  expect(waits.map(({ reason }) => reason)).toEqual([
    "target group web to finish draining its connections",
    "another replica of Deployment default/web to be Ready, going by the health checks of target group web",
  ]);
});

describe("a read of IP targets that is lost costs only their waits", () => {
  const failing = (call: string, error: AwsError) => (run) =>
    failCalls(run, (action) => action.endsWith(call) && error);
  it.each([
    ["their health is denied", failing("TargetHealth", new AwsError("AccessDenied", "No", 403)), 0],
    ["their health keeps failing", failing("TargetHealth", new AwsError("ServiceUnavailable", "No", 503)), 300],
    ["the bindings are denied", (run) => refuse(run, ({ path }) => path.includes("targetgroupbindings")), 0],
    ["the Service is denied", (run) => refuse(run, ({ path }) => path.includes("/services/")), 0],
  ])("where %s", async (_, prepare, heldSeconds) => {
    const run = await scaledIn({}, prepare);
    const [first, second] = run.signalled("web").sort((one, other) => one - other);
    expect(first - heldSeconds).toSatisfy((at: number) => at >= 0 && at < 15);
    expect(second - first).toSatisfy((gap: number) => gap > 5 && gap < 10);
    expect(run.warnings).toEqual([expect.stringMatching(/cannot be had/)]);
  });
});
