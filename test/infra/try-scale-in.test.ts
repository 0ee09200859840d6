import { delimiter, dirname, join } from "node:path";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { buildScript } from "../../esbuild.config.mjs";
import { type ControlPlane, startControlPlane } from "../sandbox/control-plane.ts";
import { budget, daemonSet, deployment } from "../sandbox/workloads.ts";
import { GROUP, World } from "../scenario/support/world.ts";
import { kubernetes, programsOrSkip } from "../support/programs.ts";
import { attempt, scratchDirectory } from "./support/tools.ts";

const programs = await programsOrSkip("the script try-scale-in", kubernetes());
const bundle = join(scratchDirectory(), "try-scale-in.mjs");
const SOURCE = "scripts/try-scale-in/main.ts";

describe.skipIf(!programs)("npm run try-scale-in", () => {
  let cluster: ControlPlane;
  let world: World;
  beforeAll(async () => {
    [cluster] = await Promise.all([startControlPlane(), buildScript(SOURCE, bundle)]);
  });
  afterAll(() => cluster.stop());
  beforeEach(async () => {
    world = await new World({ cluster, kubelets: { leaseMs: 1000 } }).start();
  });
  afterEach(async () => {
    await world.close();
    await cluster.client.delete(`/apis/apps/v1/namespaces/${world.namespace}/deployments`);
    await cluster.client.delete(`/apis/apps/v1/namespaces/${world.namespace}/daemonsets`);
    await cluster.client.delete(`/api/v1/namespaces/${world.namespace}/pods`, { gracePeriodSeconds: 0 });
    await cluster.client.delete("/api/v1/nodes");
  });

  /** From its source it takes seconds to start, so only one run does. */
  function script(args: string[], input = "", more = {}, program = [bundle]) {
    const PATH = dirname(cluster.kubectl) + delimiter + process.env.PATH;
    const env = { ...world.operatorEnvironment(), PATH, ...more };
    return attempt(process.execPath, [...program, ...args], { env, input });
  }

  it("changes nothing unless it is told yes, then shows the drain and passes", async () => {
    const leaving = await world.nodeRunning(deployment("web", { replicas: 2, stopMs: 1500 }), daemonSet("logs"));
    for (const answer of ["no\n", ""]) {
      expect(await script([GROUP], answer)).toMatchObject({
        code: 2,
        output: expect.stringContaining("Nothing was changed"),
      });
    }
    expect(world.aws.stateOf(leaving.id)).toBe("InService");

    const { code, output } = await script([GROUP], "yes\n", {}, ["--import", "tsx", SOURCE]);
    expect(output).toMatch(/2 pods must move.*node-drainer: .*web-\S+ has left.*PASS/s);
    expect(code).toBe(0);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: ["logs"] });
  });

  it("fails, naming the pod, when the drain is abandoned", async () => {
    world.fn.configure({ DRAIN_TIMEOUT: "3s" });
    await world.nodeRunning(deployment("db"), budget("db", { minAvailable: 1 }));
    // The machine must outlive the script's next look, however slow that is.
    world.aws.account.timing.powerOff = 600_000;
    const { code, output } = await script([GROUP, "--yes"]);
    expect(output).toMatch(/FAIL: i-\w+ was not drained in order: ABANDON.*\S+\/db-/);
    expect(code).toBe(1);
  });

  it("fails when nobody answers the hook", async () => {
    world.loseEvents();
    await world.nodeRunning(deployment("web"));
    const { code, output } = await script([GROUP, "--yes", "--timeout", "2s"]);
    expect(output).toMatch(/FAIL: i-\w+ is still Terminating:Wait, with 1 pod left.*never spoke/);
    expect(code).toBe(1);
  });

  it("terminates nothing in a dry run, and takes its region from AWS_DEFAULT_REGION", async () => {
    world.fn.configure({ DRY_RUN: "true" });
    const leaving = await world.nodeRunning(deployment("web"));
    const region = { AWS_REGION: "", AWS_DEFAULT_REGION: world.aws.account.region };
    const { code, output } = await script([GROUP, "--yes"], "", region);
    expect([code, output]).toEqual([2, expect.stringContaining("DRY_RUN is on")]);
    expect(world.aws.stateOf(leaving.id)).toBe("InService");
  });

  it("terminates nothing where the trial would be unsafe or prove nothing, and says why", async () => {
    const empty = await world.addNode();
    world.addGroup({ name: "unhooked", hooks: [] });
    world.addGroup({ name: "elsewhere" });
    world.addGroup({ name: "backed-up", hooks: [{ name: "backup", transition: "terminate" }] });
    world.aws.addGroup({ name: "staging", tags: { KubernetesCluster: "staging" } });
    const refusals = {
      "There is no group typo": ["typo"],
      "no terminate hook, so": ["unhooked"],
      "no terminate hook in HOOK_NAMES (it has backup)": ["backed-up"],
      "whose tag staging does not carry": ["staging", "--function", `node-drainer-${world.clusterName}`],
      'there is no function "node-drainer-staging"': ["staging"],
      "No node of kubectl's current cluster": ["elsewhere"],
      "is not in service in elsewhere": ["elsewhere", "--instance", empty.id],
      "would prove nothing": [GROUP],
      "--timeout must read like": [GROUP, "--timeout", "5"],
    };
    for (const [reason, args] of Object.entries(refusals)) {
      expect(await script([...args, "--yes"])).toMatchObject({ code: 2, output: expect.stringContaining(reason) });
    }
    expect(world.aws.calls.filter(({ action }) => action.includes("Terminate"))).toEqual([]);
  });
});
