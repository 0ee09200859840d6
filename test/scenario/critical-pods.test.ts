import { describe, expect } from "vitest";
import { until } from "../sandbox/until.ts";
import { daemonSet } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const critical = { priorityClassName: "system-node-critical" };
const cni = (options = {}) =>
  daemonSet("cni", { spec: { ...critical, tolerations: [{ operator: "Exists" }] }, ...options });

/** A new node whose start-up taint goes once its network plug-in runs, Ready or not. */
async function launch(world: World, bootstrap = {}) {
  const startUp = { key: "cni.example.com/not-ready", effect: "NoSchedule" };
  const instance = world.scaleOut(GROUP, { taints: [startUp], ...bootstrap });
  await until("the plug-in runs there", () => world.runs("cni", instance)[0]);
  await world.kube.change(`/api/v1/nodes/${instance.node}`, ({ spec }) => ({
    spec: { taints: spec.taints.filter(({ key }) => key !== startUp.key) },
  }));
  return instance;
}

describe.concurrent("the gate", () => {
  scenario("keeps a woken node cordoned until its network plug-in is Ready", async (world) => {
    world.addGroup({ name: GROUP, warmPool: { state: "Running", reuse: true, maxPrepared: 2 } });
    const [pooled] = await world.addNodes(GROUP, 2);
    await world.deploy(cni(), daemonSet("logs", { neverReady: true }));
    world.aws.scaleIn(pooled.id);
    await world.reaches(pooled, "Warmed:Running");
    const [run] = world.runs("cni", pooled);
    await world.kubelets.setReady(run, false);

    world.aws.setDesired(GROUP, 2);
    await world.logged(pooled, /system-node-critical pod .*cni-.* is not Ready/);
    expect([world.aws.stateOf(pooled.id), await world.isCordoned(pooled)]).toEqual(["Pending:Wait", true]);
    await world.kubelets.setReady(run, true);
    expect(await world.ending(pooled, "launch")).toMatchObject({ result: "CONTINUE" });
    expect(await world.marks(pooled)).toEqual([]);
  });

  const soon = { settings: { READY_TIMEOUT: "15s" } };

  scenario("abandons a node on which only that pod fails", soon, async (world) => {
    await world.addNode();
    await world.deploy(cni());
    const instance = await launch(world, { breaksPods: true });
    expect(await world.ending(instance, "launch")).toMatchObject({ result: "ABANDON" });
    await world.logged(instance, /no Ready node in time: .*cni-/);
  });

  scenario("does not cost capacity for a DaemonSet that is broken everywhere", soon, async (world) => {
    await world.addNode();
    await world.deploy(cni({ neverReady: true }));
    const instance = await launch(world);
    expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE" });
    await world.logged(instance, /Not waiting for pod .*cni-/);
  });
});
