import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../src/base/clock.ts";
import { AwsError } from "../sandbox/aws/errors.ts";
import { breakLoadBalancingApi } from "../sandbox/aws/load-balancing.ts";
import { budget, daemonSet, deployment } from "../sandbox/workloads.ts";
import { behindBalancers, failCalls, GROUP, refuse } from "./behind-balancers.ts";
import { EXCLUDED } from "./cloud.ts";

const web = (replicas: number, more = {}) => deployment("web", { replicas, startMs: 3000, stopMs: 1000, ...more });
const bystander = deployment("other", { replicas: 4 });
const local = { kind: "network", policy: "Local" } as const;
const KINDS = ["application", "network", "classic"] as const;
const EVERY_BALANCER = KINDS.flatMap((kind) => (["Cluster", "Local"] as const).map((policy) => ({ kind, policy })));
/** No wait ran until READY_TIMEOUT. */
const PROMPT = 800;
/** Two pods have gone at their own pace. */
const ONE_BY_ONE = 8;

describe.each(EVERY_BALANCER)("behind a load balancer of kind $kind, under the policy $policy", (service) => {
  const services = [{ ...service, lagMs: 8 * SECOND, drainSeconds: 30 }];

  it("no request fails when one node of three leaves", async () => {
    const run = await behindBalancers({ nodes: 3, spare: 0, objects: [web(3)], services });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
    expect(run.warnings).toEqual([]);
  });

  describe.each([
    ["under minAvailable: 1", [web(2), budget("web", { minAvailable: 1 })]],
    ["with no budget", [web(2)]],
  ])("%s", (_, objects) => {
    it("none fails when both nodes with a replica leave", async () => {
      const run = await behindBalancers({ nodes: 2, objects, services: [{ ...services[0], lagMs: 15 * SECOND }] });
      run.scaleIn(...run.ids);
      await run.drained(2);
      expect(run.failures()).toEqual([]);
      expect(Math.max(...run.ended())).toBeLessThan(PROMPT);
    });

    it("none fails when the only node is replaced", async () => {
      const run = await behindBalancers({ spare: 0, objects, services });
      run.aws.terminate(run.ids[0], { decrement: false });
      await run.drained();
      expect(run.failures()).toEqual([]);
      expect(run.ended()[0]).toBeLessThan(PROMPT);
    });
  });
});

describe("the last healthy target", () => {
  it("lets its other replicas go, and stays until one of them serves elsewhere", async () => {
    const run = await behindBalancers({ objects: [web(3)], services: [local] });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
    expect(run.signalled("web").filter((at) => at < 10)).toHaveLength(2);
  });

  it.each([0, 5, 20, 40, 80, 200, 1000, 3000])("is one of two nodes that leave %i ms apart", async (apartMs) => {
    for (const order of [1, -1]) {
      // Of different groups, so that neither knows of the other until it is cordoned.
      const run = await behindBalancers({
        seed: apartMs + 2 + order,
        groups: [{ size: 1 }, { size: 1 }],
        objects: [web(2)],
        services: [{ kind: "application", policy: "Local", drainSeconds: 5 }],
      });
      const both = [run.ids[0], run.aws.instancesOf("group-2")[0].id];
      const [first, second] = order > 0 ? both : both.toReversed();
      run.scaleIn(first);
      await run.pass(apartMs);
      run.scaleIn(second);
      await run.drained(2);
      expect(run.failures()).toEqual([]);
      expect(Math.max(...run.ended())).toBeLessThan(120);
    }
  });

  it.each([1, 2, 3, 4])("does not wait for a node that waits for its turn (%i)", async (seed) => {
    const settings = { MAX_CONCURRENT_DRAINS: 1 };
    const run = await behindBalancers({ seed, nodes: 2, objects: [web(2)], services: [local], settings });
    run.scaleIn(...run.ids);
    await run.drained(2);
    expect(run.failures()).toEqual([]);
    expect(Math.max(...run.ended())).toBeLessThan(PROMPT + 100);
    expect(run.warnings).toEqual([]);
  });

  it("is handed on through a whole roll-out", async () => {
    const run = await behindBalancers({ nodes: 3, spare: 0, objects: [web(2)], services: [local] });
    run.aws.newTemplateVersion(GROUP);
    run.aws.startRefresh(GROUP, { Preferences: { MinHealthyPercentage: 100, MaxHealthyPercentage: 200 } });
    await run.drained(3);
    expect(run.failures()).toEqual([]);
    expect(run.aws.refreshOf(GROUP).Status).toBe("Successful");
  });

  it.each(["Cluster", "Local"] as const)("does not wait where the cluster scales to zero (%s)", async (policy) => {
    const services = [{ kind: "application", policy, drainSeconds: 5 } as const];
    const run = await behindBalancers({ nodes: 2, spare: 0, objects: [web(4)], services });
    run.aws.setDesired(GROUP, 0);
    await run.drained(2);
    expect(Math.max(...run.ended())).toBeLessThan(30);
  });

  it("does not wait for a single replica that nothing replaces first, and says so", async () => {
    const run = await behindBalancers({ objects: [web(1)], services: [local] });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.signalled("web")[0]).toBeLessThan(10);
    expect(run.warnings.join()).toMatch(/last healthy target of target group web/);
  });

  it.each(KINDS)("keeps a single replica until its successor's node is a healthy target (%s)", async (kind) => {
    const run = await behindBalancers({ objects: [web(1)], services: [{ ...local, kind }], mayReplaceFirst: true });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
  });

  it("waits one READY_TIMEOUT, not two, where it also has the last replica", async () => {
    const settings = { READY_TIMEOUT: 400 };
    const run = await behindBalancers({ objects: [web(2)], services: [local], settings });
    for (const kubelet of run.world.kubeletOf.values())
      kubelet.options.breaksPods = kubelet.options.instanceId !== run.ids[0];
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(Math.max(...run.signalled("web").slice(0, 2))).toSatisfy((at: number) => at >= 400 && at < 420);
  });

  it("leaves in time for its connections to drain before the deadline", async () => {
    const run = await behindBalancers({
      objects: [web(2)],
      services: [{ ...local, checkMs: 60 * MINUTE, drainSeconds: 200 }],
      settings: { DRAIN_TIMEOUT: 800 },
    });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.ended()[0]).toSatisfy((at: number) => at > 600 && at < 700);
    expect(run.warnings.join()).toMatch(/last healthy target of target group web, and the drain's time/);
  });

  it("is handed on within a Spot warning", async () => {
    const run = await behindBalancers({
      groups: [{ size: 1, spot: true }],
      objects: [web(2)],
      services: [{ kind: "application", policy: "Local", drainSeconds: 30 }],
    });
    run.aws.interruptSpot(run.ids[0]);
    await run.pass(5 * MINUTE);
    expect(run.failures()).toEqual([]);
    expect(run.signalled("web")).toEqual(Array(2).fill(expect.toSatisfy((at) => at < 60)));
  });

  it("gives up after READY_TIMEOUT, across hand-overs, if no other node gets healthy", async () => {
    const run = await behindBalancers({
      objects: [web(2)],
      services: [{ ...local, checkMs: 60 * MINUTE }],
      settings: { READY_TIMEOUT: 400 },
      invocationSeconds: 240,
    });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(Math.max(...run.signalled("web"))).toSatisfy((at: number) => at >= 400 && at < 420);
    expect(run.warnings.join()).toMatch(/last healthy target of target group web/);
  });
});

describe.each([0, 10 * SECOND])("where Spot takes both nodes of an ingress controller, %i ms apart", (apartMs) => {
  async function interrupted(kind, stopMs: number, mayReplaceFirst: boolean) {
    const run = await behindBalancers({
      groups: [{ size: 2, spot: true }],
      objects: [web(2, { stopMs })],
      services: [{ ...local, kind }],
      mayReplaceFirst,
    });
    run.aws.interruptSpot(run.ids[0]);
    await run.pass(apartMs);
    run.aws.interruptSpot(run.ids[1]);
    await run.pass(5 * MINUTE);
    return run;
  }

  describe.each([true, false])("and the grant for successor first is %s", (granted) => {
    it("no request fails behind an Application Load Balancer", async () => {
      expect((await interrupted("application", SECOND, granted)).failures()).toEqual([]);
    });

    it("none fails behind a Network Load Balancer, if the pods serve on until their health checks have failed", async () => {
      expect((await interrupted("network", 25 * SECOND, granted)).failures()).toEqual([]);
    });

    it("a successor starts at once, and one pod serves for as long as it can", async () => {
      const run = await interrupted("network", SECOND, granted);
      expect(run.started("web")[granted ? 1 : 0]).toBeLessThan(apartMs / SECOND + 8);
      expect(Math.max(...run.signalled("web"))).toBeGreaterThan(80);
    });
  });
});

describe("a Network Load Balancer's last new connection", () => {
  const setting = { nodes: 2, objects: [web(2), bystander], services: [{ ...local, drainSeconds: 30 }] };

  it("is outlived by the pods that take it, and no other pod waits for it", async () => {
    const run = await behindBalancers(setting);
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
    expect(run.signalled("web")).toEqual([expect.toSatisfy((at) => at > 120 && at < 135)]);
    expect(run.signalled("other")).toEqual(Array(2).fill(expect.toSatisfy((at) => at < ONE_BY_ONE)));
  });

  it("holds no pod under the policy Cluster", async () => {
    const run = await behindBalancers({ ...setting, services: [{ kind: "network", policy: "Cluster" }] });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.signalled("web")).toEqual([expect.toSatisfy((at) => at < 3)]);
  });

  it("is outlived by a machine whose DaemonSet pod takes it", async () => {
    const run = await behindBalancers({ ...setting, objects: [daemonSet("web")] });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
  });

  it("is not waited for in turn by nodes that were out before their drains began", async () => {
    const run = await behindBalancers({
      ...setting,
      services: [{ kind: "network", policy: "Cluster", drainSeconds: 30 }],
      nodes: 4,
      settings: { MAX_CONCURRENT_DRAINS: 1 },
    });
    const leaving = run.ids.slice(0, 3);
    for (const id of leaving)
      await run.world.clock.finish(
        run.kube.patch(`/api/v1/nodes/${run.world.nodeOf(id).metadata.name}`, {
          metadata: { labels: { [EXCLUDED]: "true" } },
        }),
      );
    await run.pass(MINUTE);
    run.scaleIn(...leaving);
    await run.drained(3);
    expect(run.failures()).toEqual([]);
    expect(run.ended()).toEqual(Array(3).fill(expect.toSatisfy((at) => at > 180 && at < 240)));
  });

  it.each([90, 240])("is not forgotten or waited for anew by invocations of %i s", async (invocationSeconds) => {
    const run = await behindBalancers({ ...setting, invocationSeconds });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
    expect(run.ended()[0]).toBeLessThan(200);
  });

  it("is outlived when the invocation dies just after the label", async () => {
    const run = await behindBalancers({ ...setting, services: [{ ...local, drainSeconds: 5 }] });
    run.scaleIn(run.ids[0]);
    await run.pass(MINUTE, () => /exclude-from/.test(Object.keys(run.world.nodeOf(run.ids[0]).metadata.labels).join()));
    for (const invocation of [...run.lambda.running]) invocation.kill("after the label");
    await run.drained();
    expect(run.failures()).toEqual([]);
  });

  it("is outlived by every pod of the namespace where the Service may not be read, with a warning", async () => {
    const elsewhere = deployment("far", { replicas: 4, namespace: "kube-system" });
    const run = await behindBalancers({ ...setting, objects: [...setting.objects, elsewhere] });
    refuse(run, ({ path }) => path.includes("/services/"));
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
    expect(run.signalled("far")).toEqual(Array(2).fill(expect.toSatisfy((at) => at < ONE_BY_ONE)));
    expect(run.warnings).toEqual([expect.stringMatching(/Services cannot be had.*services\/web/)]);
  });

  it("is outlived by every pod where nothing names the Service", async () => {
    const tags = { "elbv2.k8s.aws/cluster": "sim" };
    const run = await behindBalancers({ ...setting, services: [{ ...local, tags }] });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
  });
});

describe("a drain that cannot see its load balancers", () => {
  const service = { kind: "application", policy: "Local", drainSeconds: 60 } as const;
  const setting = { nodes: 2, objects: [web(2)], services: [service] };

  it("empties none of six nodes in 20 target groups before it has left them, under the rate limit", async () => {
    const services = Array.from({ length: 20 }, (_, index) => ({ ...service, name: `web-${index}` }));
    const run = await behindBalancers({ nodes: 8, spare: 0, objects: [web(8)], services });
    run.scaleIn(...run.ids.slice(0, 6));
    await run.drained(6);
    expect(run.failures()).toEqual([]);
    expect(run.warnings).toEqual([]);
    expect(Math.max(...run.ended())).toBeLessThan(180);
  });

  it.each([
    ["before the drain", 0],
    ["as connections drain", 10],
  ])("holds through four minutes of 503 that begin %s", async (_, afterSeconds) => {
    const run = await behindBalancers({ ...setting, services: [{ ...service, policy: "Cluster" }] });
    run.scaleIn(run.ids[0]);
    await run.pass(afterSeconds * SECOND);
    breakLoadBalancingApi(run.aws.account, 4 * MINUTE);
    await run.drained();
    expect(run.ended()[0]).toBeGreaterThan(240);
    expect(run.failures()).toEqual([]);
  });

  it.each([240, 900])("goes on with a warning after five minutes of it (invocations of %i s)", async (seconds) => {
    const run = await behindBalancers({ ...setting, invocationSeconds: seconds });
    breakLoadBalancingApi(run.aws.account, 30 * MINUTE);
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.ended()[0]).toSatisfy((at: number) => at > 300 && at < 340);
    expect(run.warnings.join()).toMatch(/target groups cannot be had.*ServiceUnavailable/);
  });

  it("holds through an outage of any length that begins while it is a healthy target", async () => {
    const run = await behindBalancers({ ...setting, services: [{ ...service, kind: "classic", lagMs: 8 * SECOND }] });
    run.scaleIn(run.ids[0]);
    await run.pass(5 * SECOND);
    breakLoadBalancingApi(run.aws.account, 12 * MINUTE);
    await run.drained();
    expect(run.signalled("web")[0]).toBeGreaterThan(12 * 60);
    expect(run.failures()).toEqual([]);
  });

  it("holds a healthy target while its controller is away for twelve minutes", async () => {
    const run = await behindBalancers({ ...setting, services: [{ ...service, kind: "classic", lagMs: 12 * MINUTE }] });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.failures()).toEqual([]);
    expect(run.warnings).toEqual([]);
  });

  it("gives up after five minutes on a target group that is not known to have a Service", async () => {
    const run = await behindBalancers({ ...setting, services: [{ ...service, lagMs: 60 * MINUTE }] });
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.ended()[0]).toSatisfy((at: number) => at > 300 && at < 320);
    expect(run.warnings.join()).toMatch(/no controller has deregistered/);
  });

  it("holds for as long as it is throttled", async () => {
    const run = await behindBalancers({ ...setting, services: [{ ...service, lagMs: 8 * SECOND }] });
    const until = run.world.clock.now() + 10 * MINUTE;
    failCalls(run, () => run.world.clock.now() < until && new AwsError("ThrottlingException", "Rate exceeded"));
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.signalled("web")[0]).toBeGreaterThan(600);
    expect(run.failures()).toEqual([]);
  });

  it("looks again when a target group is deleted between two of its calls", async () => {
    const run = await behindBalancers(setting);
    let failures = 0;
    failCalls(
      run,
      (action) => action.endsWith("Tags") && failures++ < 1 && new AwsError("TargetGroupNotFound", "Gone"),
    );
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.ended()[0]).toBeGreaterThan(60);
    expect(run.warnings).toEqual([]);
  });

  it("does not wait for a deregistration where the cluster refuses the label", async () => {
    const run = await behindBalancers(setting);
    refuse(run, ({ method, body }) => method === "PATCH" && body.metadata?.labels?.[EXCLUDED] === "true");
    run.scaleIn(run.ids[0]);
    await run.pass(MINUTE, () => run.signalled("web").length > 0);
    expect(run.signalled("web")[0]).toBeLessThan(10);
    expect(run.warnings.join()).toMatch(/without the label that takes it out of load balancers/);
  });

  describe.each([
    ["every change to the node", ({ method, path }) => method === "PATCH" && path.includes("/nodes/")],
    ["the label", ({ method, body }) => method === "PATCH" && body.metadata?.labels?.[EXCLUDED] === "true"],
  ])("where %s", (_, matches) => {
    const anyNode = { ...setting, services: [{ ...service, policy: "Cluster" as const }] };

    it("fails for three minutes, holds the machine until it has left", async () => {
      const run = await behindBalancers(anyNode);
      const mendedAt = run.world.clock.now() + 3 * MINUTE;
      refuse(run, (request) => run.world.clock.now() < mendedAt && matches(request), 500);
      run.scaleIn(run.ids[0]);
      await run.drained();
      expect(run.ended()[0]).toSatisfy((at: number) => at > 240 && at < 300);
      expect(run.failures()).toEqual([]);
    });

    it("is refused, does not wait for what cannot come", async () => {
      const run = await behindBalancers(anyNode);
      refuse(run, matches);
      run.scaleIn(run.ids[0]);
      await run.world.clock.run(MINUTE);
      expect(run.ended()[0]).toBeLessThan(60);
      expect(run.warnings.join()).toMatch(/no controller has deregistered/);
    });
  });

  it("still waits for target groups under a policy that denies Classic Load Balancers", async () => {
    const run = await behindBalancers({ ...setting, services: [{ ...service, lagMs: 8 * SECOND }] });
    failCalls(run, (action) => action.endsWith("DescribeLoadBalancers") && new AwsError("AccessDenied", "No", 403));
    run.scaleIn(run.ids[0]);
    await run.drained();
    expect(run.ended()[0]).toSatisfy((at: number) => at > 68 && at < 80);
    expect(run.failures()).toEqual([]);
    expect(run.warnings).toEqual([expect.stringMatching(/Classic Load Balancers.*AccessDenied/)]);
  });
});
