import { describe, expect } from "vitest";
import { until } from "../sandbox/until.ts";
import { daemonSet } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const critical = { priorityClassName: "system-node-critical" };
const cni = (options = {}) =>
  daemonSet("cni", { spec: { ...critical, tolerations: [{ operator: "Exists" }] }, ...options });

/** A new node that gets Ready only once its pod of `app` runs, as with a network plug-in. */
async function launch(world: World, app: string, bootstrap = {}) {
  const instance = world.scaleOut(GROUP, { readyMs: Infinity, ...bootstrap });
  const run = await until(`${app} runs there`, () => world.runs(app, instance)[0]);
  await instance.kubelet.setReady(true);
  return { instance, run };
}

describe.concurrent("the gate", () => {
  scenario("keeps a woken node cordoned until its network plug-in is Ready", async (world) => {
    world.addGroup({ name: GROUP, warmPool: { state: "Running", reuse: true } });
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

  const soon = { settings: { READY_TIMEOUT: "10s" } };

  scenario("abandons a node on which only that pod fails", soon, async (world) => {
    await world.addNode();
    await world.deploy(cni());
    const { instance } = await launch(world, "cni", { breaksPods: true });
    expect(await world.ending(instance, "launch")).toMatchObject({ result: "ABANDON" });
    await world.logged(instance, /no Ready node in time: .*cni-/);
  });

  scenario("does not cost capacity for a DaemonSet that is broken everywhere", soon, async (world) => {
    await world.addNode();
    await world.deploy(cni({ neverReady: true }));
    const { instance } = await launch(world, "cni");
    expect(await world.ending(instance, "launch")).toMatchObject({ result: "CONTINUE" });
    await world.logged(instance, /Not waiting for pod .*cni-/);
  });
});
