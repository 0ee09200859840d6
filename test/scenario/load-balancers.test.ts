import { describe, expect } from "vitest";
import { breakLoadBalancingApi } from "../sandbox/aws/load-balancing.ts";
import { type Exposure, expose } from "../sandbox/exposed-service.ts";
import {
  runLoadBalancerController,
  TARGET_GROUP_BINDING_DEFINITION,
  targetGroupBinding,
} from "../sandbox/load-balancer-controller.ts";
import { objectPath } from "../sandbox/manifests.ts";
import type { Instance } from "../sandbox/sandbox.ts";
import { Traffic } from "../sandbox/traffic.ts";
import { until } from "../sandbox/until.ts";
import { budget, daemonSet, deployment } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

/** A target group that the controller keeps, and that no Auto Scaling group lists. */
async function managedTargetGroup(world: World, member: Instance, spec = {}) {
  const tags = { "elbv2.k8s.aws/cluster": world.clusterName };
  const arn = world.aws.addTargetGroup({ name: "web", drainSeconds: 3, tags, ...spec });
  const left: { draining?: number; unused?: number } = {};
  world.aws.onTarget((change) => {
    if (change.arn === arn && change.id === member.id) left[change.state] = Date.now();
  });
  world.onClose(runLoadBalancerController(world.kube, world.aws, arn, { lagMs: 500 }));
  await until("it is a target", () => world.aws.targetState(arn, member.id) === "healthy");
  return { arn, left };
}

/** Puts the app `web` behind a load balancer with short times, and sends it requests. Gives the failures so far. */
async function underLoad(world: World, replicas: number, exposure: Partial<Exposure>) {
  const route = { namespace: world.namespace, app: "web", policy: "Local", ...exposure } as const;
  const traffic = new Traffic(world);
  world.onClose(traffic.stop);
  await until("its pods serve", () => traffic.serving(route) === replicas);
  const { address, stop } = await expose(world, traffic, { checkMs: 300, drainSeconds: 1, lagMs: 1500, ...route });
  world.onClose(stop);
  const tally = traffic.send(route, address, 20);
  return async () => {
    const { sent } = tally;
    await until("more requests have been sent", () => tally.sent > sent + 10);
    return tally.failed;
  };
}

/** One replica on each of two nodes, and a third node with room. */
async function twoNodesWithAReplica(world: World, ...objects) {
  const both = [await world.addNode(), await world.addNode()];
  const apart = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app: "web" } } };
  const affinity = {
    podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
  };
  await world.deploy(deployment("web", { replicas: 2, stopMs: 1000, spec: { affinity } }), ...objects);
  expect(both.map((each) => world.runs("web", each).length)).toEqual([1, 1]);
  await world.addNode();
  return both;
}

const balancerCalls = ({ aws }: World) => aws.calls.filter(({ action }) => action.startsWith("elasticloadbalancing:"));

describe.concurrent("a node behind a load balancer", () => {
  scenario(
    "leaves it before its pods go, and is held until its target has drained",
    { alsoInMemory: true },
    async (world) => {
      const leaving = await world.nodeRunning(deployment("web"));
      const { left } = await managedTargetGroup(world, leaving);
      world.aws.scaleIn(leaving.id);

      const ending = await world.ending(leaving);
      expect(ending).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      expect(world.runs("web")[0].signalledAt).toBeGreaterThanOrEqual(left.draining);
      expect(ending.endedAt).toBeGreaterThanOrEqual(left.unused);
      expect(world.log(leaving)).toMatch(/target group.*web/);
    },
  );

  scenario("fails no request under the policy Local, though both nodes with a replica leave", async (world) => {
    const both = await twoNodesWithAReplica(world, budget("web", { minAvailable: 1 }));
    const failures = await underLoad(world, 2, { kind: "classic" });
    for (const { id } of both) world.aws.scaleIn(id);

    for (const each of both) expect(await world.ending(each)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(await failures()).toEqual([]);
    expect(world.log(undefined, /warn/)).toBe("");
  });

  scenario(
    "stays its last healthy target until a spare replica serves elsewhere, and keeps no other pod",
    async (world) => {
      const leaving = await world.nodeRunning(deployment("web", { replicas: 2, stopMs: 5000 }), deployment("other"));
      const failures = await underLoad(world, 2, { kind: "classic", lagMs: 3000 });
      world.aws.scaleIn(leaving.id);

      expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      expect(await failures()).toEqual([]);
      const lastSignal = Math.max(...world.runs("web", leaving).map(({ signalledAt }) => signalledAt));
      expect(world.runs("other")[0].signalledAt).toBeLessThan(lastSignal - 3000);
    },
  );

  scenario(
    "keeps a pod that is an IP target until its successor is healthy, and stays until it has drained",
    async (world) => {
      const leaving = await world.nodeRunning(deployment("web", { replicas: 2, stopMs: 1500 }));
      const exposure = { targetType: "ip", checkMs: 6000, lagMs: 200, drainSeconds: 3, namedPort: true } as const;
      const failures = await underLoad(world, 2, exposure);
      const changes = [];
      world.aws.onTarget(({ state }) => changes.push({ state, at: Date.now() }));
      world.aws.scaleIn(leaving.id);

      const ending = await world.ending(leaving);
      expect(ending).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      expect(await failures()).toEqual([]);
      const timesOf = (state: string) => changes.flatMap((change) => (change.state === state ? change.at : []));
      expect(timesOf("draining")[1]).toBeGreaterThan(timesOf("healthy")[0]);
      expect(ending.endedAt).toBeGreaterThanOrEqual(timesOf("unused")[1]);
    },
  );

  scenario("stops a DaemonSet's pod that is an IP target, and keeps it from starting again", async (world) => {
    const leaving = await world.nodeRunning(daemonSet("web", { stopMs: 1500 }));
    const failures = await underLoad(world, 2, { targetType: "ip", lagMs: 200 });
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE" });
    await until("the machine is off", () => world.aws.machine(leaving.id).state !== "running");
    expect(await failures()).toEqual([]);
    const runs = world.kubelets.runs.filter(({ instanceId }) => instanceId === leaving.id);
    expect(runs.map(({ end }) => end)).toEqual(["stopped"]);
  });

  scenario("is held while the load balancer API answers 503 as its connections drain", async (world) => {
    const leaving = await world.nodeRunning(deployment("web"));
    const { left } = await managedTargetGroup(world, leaving, { drainSeconds: 4 });
    world.aws.scaleIn(leaving.id);
    await until("it is draining", () => left.draining);
    breakLoadBalancingApi(world.aws.account, 3000);

    expect((await world.ending(leaving)).endedAt).toBeGreaterThanOrEqual(left.unused);
  });

  scenario("is held for an untagged target group that a TargetGroupBinding names", async (world) => {
    const leaving = await world.nodeRunning(deployment("web"));
    const { arn, left } = await managedTargetGroup(world, leaving, { tags: {} });
    await world.create(TARGET_GROUP_BINDING_DEFINITION);
    const bindings = "/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings";
    await until("the kind is served", () => world.kube.get(bindings).catch(() => false));
    await world.create(targetGroupBinding("web", arn));
    world.aws.scaleIn(leaving.id);

    expect((await world.ending(leaving)).endedAt).toBeGreaterThanOrEqual(left.unused);
    await world.kube.delete(objectPath(TARGET_GROUP_BINDING_DEFINITION));
  });

  scenario("costs few calls among hundreds of target groups that are not ours", async (world) => {
    const leaving = await world.nodeRunning(deployment("web"));
    for (let index = 0; index < 500; index++) {
      const kinds = [
        { targetType: "ip" },
        { vpcId: "vpc-0fedcba9876543210" },
        { tags: { "elbv2.k8s.aws/cluster": "other" } },
      ];
      world.aws.addTargetGroup({ name: `foreign-${index}`, ...kinds[index % 3] });
    }
    const { arn, left } = await managedTargetGroup(world, leaving, { drainSeconds: 1 });
    world.aws.scaleIn(leaving.id);

    expect((await world.ending(leaving)).endedAt).toBeGreaterThanOrEqual(left.unused);
    const [health, others] = [true, false].map((is) =>
      balancerCalls(world).filter((call) => call.action.endsWith("Health") === is),
    );
    expect(new Set(health.map(({ input }) => input.TargetGroupArn))).toEqual(new Set([arn]));
    expect(others.length).toBeLessThanOrEqual(12);
  });

  scenario("is drained with a warning where the load balancer API is not permitted", async (world) => {
    const leaving = await world.nodeRunning(deployment("web"));
    await managedTargetGroup(world, leaving, { drainSeconds: 600 });
    world.aws.inject({ match: "elasticloadbalancing:*", error: { code: "AccessDenied", status: 403 } });
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(world.log(leaving, /warn/)).toMatch(/AccessDenied/);
  });

  scenario("is held no longer than the deadline", { settings: { DRAIN_TIMEOUT: "8s" } }, async (world) => {
    const leaving = await world.nodeRunning(deployment("web", { graceSeconds: 2 }));
    await managedTargetGroup(world, leaving, { drainSeconds: 600 });
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ endedBy: "call", stillRunning: [] });
  });

  scenario("is put back when it returns from the warm pool", async (world) => {
    world.addGroup({ name: GROUP, warmPool: { state: "Running", reuse: true, maxPrepared: 1 } });
    const instance = await world.addNode();
    const { arn } = await managedTargetGroup(world, instance, { drainSeconds: 1 });
    world.aws.scaleIn(instance.id);
    await world.reaches(instance, "Warmed:Running");
    expect(world.aws.targetState(arn, instance.id)).toBe("unused");

    world.scaleOut(GROUP);
    await until("it is a target again", () => world.aws.targetState(arn, instance.id) === "healthy");
  });
});
