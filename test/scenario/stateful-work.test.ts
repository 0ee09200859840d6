import { describe, expect } from "vitest";
import { until } from "../sandbox/until.ts";
import { budget, claimedVolume, daemonSet, deployment, job, mounting, pod, statefulSet } from "../sandbox/workloads.ts";
import { permitSuccessorFirst } from "./support/permit.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const everywhere = { alsoInMemory: true };
const withVolume = (world: World, build, name: string) => [
  ...claimedVolume(name, { namespace: world.namespace }),
  build(name, { spec: mounting(name) }),
];

describe.concurrent("a node with volumes", () => {
  scenario("is held until those of the evicted pods are detached, but not a DaemonSet's", everywhere, async (world) => {
    const leaving = await world.addNode();
    await world.deploy(...withVolume(world, statefulSet, "db"), ...withVolume(world, daemonSet, "logs"));
    await world.addNode();
    const detach = world.kubelets.volumes.holdDetaches();
    world.aws.scaleIn(leaving.id);
    await world.logged(leaving, /pv-.*-db/);
    await world.expectHeld(leaving);

    detach();
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: ["logs"] });
    await until("db runs elsewhere", () => world.runs("db")[1]);
  });

  scenario(
    "and a dead kubelet has them freed only once the machine is off",
    { ...everywhere, sinceMinor: 26 },
    async (world) => {
      const hooks = [
        { name: "node-drainer-terminate", transition: "terminate" },
        { name: "other-backup", transition: "terminate" },
      ];
      world.addGroup({ name: GROUP, hooks });
      const dead = await world.nodeRunning(...withVolume(world, statefulSet, "db"));
      const taintedWhile = [];
      const stop = world.kube.follow("/api/v1/nodes", {}, ({ spec }) => {
        if (spec.taints?.some(({ key }) => key.endsWith("out-of-service"))) taintedWhile.push(dead.machine.state);
      });
      world.onClose(stop);
      await world.loseKubelet(dead);
      world.aws.scaleIn(dead.id);
      expect(await world.ending(dead)).toMatchObject({ result: "CONTINUE" });
      await world.fn.idle();
      await world.sweep();
      expect([taintedWhile, world.runs("db").length]).toEqual([[], 1]);

      world.aws.perform("autoscaling:DeleteLifecycleHook", {
        AutoScalingGroupName: GROUP,
        LifecycleHookName: "other-backup",
      });
      await until("db runs elsewhere", () => world.runs("db")[1]);
      expect(new Set(taintedWhile)).toEqual(new Set(["terminated"]));
      await world.sweepUntil("the Node is removed", async () => !(await world.node(dead)));
    },
  );
});

describe.concurrent("work that must finish", () => {
  const precious = (options = {}) => [
    pod("training", { annotations: { "karpenter.sh/do-not-disrupt": "true" }, ...options }),
    pod("backup", { annotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" }, ...options }),
  ];

  scenario("is left to finish if it is annotated, while the rest goes", async (world) => {
    const leaving = await world.nodeRunning(...precious(), job("report"));
    world.aws.scaleIn(leaving.id);
    await world.signalled("report");
    await world.logged(leaving, /training.*do-not-disrupt/);
    await world.expectHeld(leaving);

    const runs = [...world.runs("training"), ...world.runs("backup")];
    for (const run of runs) world.kubelets.exit(run);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(runs.map(({ end }) => end)).toEqual(["finished", "finished"]);
  });

  scenario(
    "is evicted in time for its grace period before the deadline",
    { settings: { DRAIN_TIMEOUT: "12s" } },
    async (world) => {
      const leaving = await world.nodeRunning(...precious({ graceSeconds: 5, stopMs: 1000 }));
      world.aws.scaleIn(leaving.id);

      const ending = await world.ending(leaving);
      expect(ending).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      for (const run of [...world.runs("training"), ...world.runs("backup")]) {
        expect(run.end).toBe("stopped");
        expect(run.signalledAt - ending.startedAt).toBeGreaterThanOrEqual(3000);
      }
    },
  );

  scenario("is every Job under WAIT_FOR_JOBS", { settings: { WAIT_FOR_JOBS: "true" } }, async (world) => {
    const leaving = await world.nodeRunning(job("report"), deployment("web"));
    world.aws.scaleIn(leaving.id);
    await world.signalled("web");
    await world.expectHeld(leaving);

    world.kubelets.exit(world.runs("report")[0]);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE" });
    expect(world.runs("report")).toMatchObject([{ end: "finished" }]);
  });
});

describe.concurrent("a single replica that opts in to be replaced first", () => {
  const optedIn = (options = {}) => {
    const object = deployment("api", options);
    return { ...object, metadata: { ...object.metadata, annotations: { "node-drainer/replace-first": "true" } } };
  };

  scenario(
    "is Ready elsewhere before it goes, under a budget that would block for ever",
    { ...everywhere, sinceMinor: 30 },
    async (world) => {
      await permitSuccessorFirst(world);
      const leaving = await world.nodeRunning(
        optedIn({ startMs: 1000 }),
        budget("api", { minAvailable: 1 }),
        deployment("web"),
      );
      const deployments = () => world.kube.list(`/apis/apps/v1/namespaces/${world.namespace}/deployments`);
      world.aws.scaleIn(leaving.id);

      expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      const [old, replacement, ...more] = world.runs("api");
      expect(old.signalledAt).toBeGreaterThanOrEqual(replacement.startedAt);
      expect(more).toEqual([]);
      // Deployments belong to an autoscaler or to Git, and are not ours to touch.
      const specs = (await deployments()).map(({ metadata, spec }) => [
        metadata.name,
        metadata.generation > 1,
        spec.replicas,
      ]);
      expect(specs.sort()).toEqual([
        ["api", false, 1],
        ["web", false, 1],
      ]);
    },
  );

  scenario(
    "gets one successor, though two invocations see to it",
    { functionTimeoutMs: 8000, sinceMinor: 30 },
    async (world) => {
      await permitSuccessorFirst(world);
      const leaving = await world.addNode();
      await world.deploy(optedIn());
      await world.addNode({}, { maxPods: 0 });
      world.aws.scaleIn(leaving.id);
      expect(await world.answerTo(world.action(leaving).event)).toMatchObject({ outcome: "handed-over" });
      const sweep = world.sweep({ timeoutMs: 900_000 });
      await world.expectHeld(leaving);
      expect(world.runs("api")[0].signalledAt).toBeUndefined();

      await world.addNode();
      await sweep;
      expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      expect(world.runs("api")).toHaveLength(2);
    },
  );

  scenario("is evicted like any other without the optional manifest", async (world) => {
    const leaving = await world.nodeRunning(optedIn());
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(world.writes()).toContain(`create pods/eviction ${world.runs("api")[0].name}`);
  });
});
