import { describe, expect } from "vitest";
import { until } from "../sandbox/until.ts";
import { budget, daemonSet, deployment, job, pod, statefulSet } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { refuseEvictions } from "./support/webhooks.ts";

const everywhere = { alsoInMemory: true };
const neverStops = { stopMs: Infinity, graceSeconds: 600 };

describe.concurrent("the pods of a draining node", () => {
  scenario("hold nothing up if they are daemons, mirrors or finished", everywhere, async (world) => {
    const leaving = await world.addNode();
    const mirror = pod("static", {
      annotations: { "kubernetes.io/config.mirror": "1" },
      spec: { nodeName: leaving.node },
    });
    await world.deploy(daemonSet("logs", neverStops), mirror, job("report", { finishMs: 0 }));
    await until("the job has finished", async () => (await world.pods("report"))[0].status.phase === "Succeeded");
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: ["logs", "static"] });
    expect(world.writes().filter((write) => write.includes("pods"))).toEqual([]);
  });

  scenario("are evicted with a warning if they are bare or have an emptyDir", async (world) => {
    const cache = deployment("cache", { spec: { volumes: [{ name: "scratch", emptyDir: {} }] } });
    const leaving = await world.nodeRunning(pod("ci-runner"), cache, deployment("web"));
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    await world.fn.idle();
    expect(world.log(leaving, /warn/)).toMatch(/ci-runner/);
    expect(world.log(leaving, /warn/)).toMatch(/cache-.*emptyDir/);
    expect(world.log(leaving, /warn/)).not.toMatch(/web-/);
  });

  scenario("go all at once without a budget, and critical ones last", async (world) => {
    const dns = deployment("dns", { spec: { priorityClassName: "system-cluster-critical" } });
    const leaving = await world.nodeRunning(deployment("web", { replicas: 8, ...neverStops }), dns);
    world.aws.scaleIn(leaving.id);
    await until("all of web is told to stop", () => world.runs("web", leaving).every(({ signalledAt }) => signalledAt));
    await world.expectHeld(leaving);
    expect(world.runs("dns")[0].signalledAt).toBeUndefined();

    for (const run of world.runs("web", leaving)) world.kubelets.exit(run);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  });

  scenario("never take a StatefulSet's successor of the same name with them", everywhere, async (world) => {
    const leaving = await world.nodeRunning(statefulSet("db"), deployment("slow", neverStops));
    world.aws.scaleIn(leaving.id);
    const successor = await until("db-0 runs again", () => world.runs("db")[1]);
    await world.pause();
    world.kubelets.exit(await world.signalled("slow"));

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(successor).toMatchObject({ name: "db-0", ready: true });
    expect(successor.signalledAt).toBeUndefined();
    expect(world.runs("db")).toHaveLength(2);
  });

  scenario("include one that is bound after the cordon", async (world) => {
    const leaving = await world.nodeRunning(deployment("slow", neverStops));
    world.aws.scaleIn(leaving.id);
    const slow = await world.signalled("slow");
    await world.create(pod("latecomer", { startMs: 0, spec: { nodeName: leaving.node } }));
    world.kubelets.exit(slow);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(await world.pods("latecomer")).toEqual([]);
  });

  scenario("are not chased if they tolerate the cordon and keep coming back", everywhere, async (world) => {
    const leaving = await world.addNode();
    await world.deploy(deployment("sticky", { spec: { tolerations: [{ operator: "Exists" }] } }));
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE" });
    expect(world.runs("sticky")[0].end).toBe("stopped");
    expect(world.writes().filter((write) => write.includes("eviction"))).toHaveLength(1);
  });

  scenario("are done once they have stopped, though a finalizer keeps them", everywhere, async (world) => {
    const finalizers = ["example.com/keep"];
    const leaving = await world.nodeRunning(pod("kept", { finalizers, stopMs: 1500 }));
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect((await world.pods("kept"))[0].metadata.finalizers).toEqual(finalizers);
  });

  scenario("are evicted but not waited for when the kubelet is dead", everywhere, async (world) => {
    const leaving = await world.nodeRunning(deployment("web", { replicas: 2, graceSeconds: 600 }));
    await world.loseKubelet(leaving);
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE" });
    await until("web has been replaced", () => world.runs("web").length === 4);
  });
});

describe.concurrent("a budget", () => {
  scenario("is honoured: pods go one by one, each as soon as it may", everywhere, async (world) => {
    const leaving = await world.nodeRunning(deployment("web", { replicas: 5 }), budget("web", { maxUnavailable: 1 }));
    const serving = [];
    world.kubelets.onRun(() => serving.push(world.runs("web").filter((run) => run.ready && !run.signalledAt).length));
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(Math.min(...serving)).toBe(4);
    expect(world.writes().filter((write) => write.startsWith("delete pods"))).toEqual([]);
  });

  scenario("that blocks is named, holds back no other pod, and is not polled", async (world) => {
    const strict = budget("db", { name: "keep-db", minAvailable: 1 });
    const leaving = await world.nodeRunning(deployment("db"), strict, deployment("web", { replicas: 2 }));
    const [db] = world.runs("db");
    world.aws.scaleIn(leaving.id);
    await until("web has left", () => world.runs("web", leaving).every(({ end }) => end));
    await world.logged(leaving, new RegExp(`${db.name}.*keep-db`));
    await until("an Event names both", async () => new RegExp(`${db.name}.*keep-db`).test(await world.events(leaving)));
    await world.expectHeld(leaving);
    expect(db.signalledAt).toBeUndefined();
    expect(world.writes().filter((write) => write.includes(db.name)).length).toBeLessThanOrEqual(2);

    await world.relaxBudget("keep-db");
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  });

  scenario("with no room still lets an unready pod go, where the cluster allows that", async (world) => {
    const leaving = await world.nodeRunning(deployment("web", { replicas: 2 }));
    const [sick, healthy] = world.runs("web");
    world.kubelets.setReady(sick, false);
    await world.deploy(budget("web", { minAvailable: 1 }));
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(healthy.signalledAt).toBeGreaterThanOrEqual(world.runs("web")[2].startedAt);
  });

  scenario("that overlaps another is reported, and the drain goes on once it is removed", everywhere, async (world) => {
    const budgets = ["first", "second"].map((name) => budget("web", { name, minAvailable: 0 }));
    const leaving = await world.nodeRunning(deployment("web"), ...budgets);
    world.aws.scaleIn(leaving.id);
    await world.logged(leaving, /more than one budget.*first.*second/);
    expect(world.runs("web")[0].signalledAt).toBeUndefined();

    await world.kube.delete(`/apis/policy/v1/namespaces/${world.namespace}/poddisruptionbudgets/second`);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  });
});

describe.concurrent("an eviction that is refused", () => {
  scenario("by an admission webhook is shown in the webhook's words, and tried again", async (world) => {
    const leaving = await world.nodeRunning(pod("primary"), pod("licensed"), pod("flaky"), deployment("web"));
    const answers = {
      primary: { code: 429, message: "a switchover is under way" },
      licensed: { code: 403, message: "the licence is tied to this host" },
      flaky: { code: 503, message: "try later" },
    };
    const allow = await refuseEvictions(world, answers);
    world.aws.scaleIn(leaving.id);
    await world.logged(leaving, /a switchover is under way/);
    await world.logged(leaving, /the licence is tied to this host/);
    await until("web has left", () => world.runs("web")[0].end);
    expect(world.log(leaving)).not.toMatch(/held by .*budget/i);

    allow();
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  });

  scenario("because the namespace is being deleted is waited out", async (world) => {
    const leaving = await world.nodeRunning(pod("doomed", { stopMs: 1500 }));
    await world.kube.delete(`/api/v1/namespaces/${world.namespace}`);
    world.aws.scaleIn(leaving.id);

    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(world.log(leaving, /error/)).toBe("");
  });
});

describe.concurrent("a drain that reaches DRAIN_TIMEOUT", () => {
  const blocked = () => [
    deployment("db", { graceSeconds: 3, stopMs: 500 }),
    budget("db", { name: "keep-db", minAvailable: 1 }),
  ];

  scenario(
    "tells a pod that is held to stop, and is abandoned, naming it and its budget",
    { ...everywhere, settings: { DRAIN_TIMEOUT: "8s" } },
    async (world) => {
      const leaving = await world.nodeRunning(...blocked());
      world.aws.scaleIn(leaving.id);

      const ending = await world.ending(leaving);
      expect(ending).toMatchObject({ result: "ABANDON", stillRunning: [] });
      expect(world.runs("db")[0].signalledAt - ending.startedAt).toBeGreaterThanOrEqual(4000);
      await world.fn.idle();
      const culprits = `${world.runs("db")[0].name}.*keep-db`;
      expect(world.log(leaving, /warn|error/)).toMatch(new RegExp(culprits));
      expect(await world.events(leaving)).toMatch(new RegExp(`Warning \\w*Abandon.*${culprits}`));
      expect([world.total("DrainsAbandoned"), Math.max(...world.metric("BlockedPods"))]).toEqual([1, 1]);
    },
  );

  const force = { DRAIN_TIMEOUT: "12s", ON_DRAIN_TIMEOUT: "force" };
  scenario("is forced in time for each pod's grace period", { ...everywhere, settings: force }, async (world) => {
    const leaving = await world.nodeRunning(...blocked());
    world.aws.scaleIn(leaving.id);

    const ending = await world.ending(leaving);
    expect(ending).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    const [db] = world.runs("db");
    expect(db.end).toBe("stopped");
    expect(db.signalledAt - ending.startedAt).toBeGreaterThanOrEqual(5000);
    await world.fn.idle();
    expect(world.log(leaving, /warn/)).toMatch(new RegExp(`${db.name}.*keep-db`));
    expect(await world.events(leaving)).toMatch(new RegExp(`Warning \\w*Force.*${db.name}.*keep-db`));
    expect(world.total("DrainsForced")).toBe(1);
  });
});
