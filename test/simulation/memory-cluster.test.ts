import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../src/base/clock.ts";
import { Client } from "../sandbox/client.ts";
import { Kubelets } from "../sandbox/kubelet.ts";
import { VirtualClock } from "../sandbox/memory/clock.ts";
import { MemoryCluster } from "../sandbox/memory/cluster.ts";
import { behavesLikeAnApiServer } from "../sandbox/memory/contract.ts";

const PODS = "/api/v1/namespaces/default/pods";
const template = { metadata: { labels: { app: "a" } }, spec: { containers: [] } };

function aCluster(nodes = ["one"]) {
  const clock = new VirtualClock();
  const transport = new MemoryCluster({ clock });
  const kubelets = new Kubelets({ transport, clock });
  for (const name of nodes) kubelets.add({ name, instanceId: `i-${name}` }).boot();
  let running = Promise.resolve(false);
  const until = async (check) => {
    for (let tries = 0; tries < 100; tries++) {
      running = running.then(() => clock.run(50));
      await running;
      if (await check()) return;
    }
    throw new Error(`Never came true: ${check}`);
  };
  const client = new Client(transport, clock);
  return { clock, transport, kubelets, client, until, node: nodes[0], finish: (work) => clock.finish(work) };
}

describe("the virtual clock", () => {
  it("fires timers in order, and settles every promise in between", async () => {
    const clock = new VirtualClock(0);
    const seen = [];
    clock.after(20, () => seen.push(`second at ${clock.now()}`));
    clock.after(20, () => seen.push("third"));
    clock.after(15, () => seen.push("cancelled"))();
    clock.after(10, async () => {
      for (let turn = 0; turn < 100; turn++) await undefined;
      seen.push(`first at ${clock.now()}`);
    });
    await clock.run(30);
    expect([seen, clock.now()]).toEqual([["first at 10", "second at 20", "third"], 30]);
  });
});

describe("the in-memory cluster", () => {
  behavesLikeAnApiServer(async () => {
    const cluster = aCluster();
    await cluster.clock.run(SECOND);
    return cluster;
  });

  it("answers a watch from a forgotten version with an ERROR event of code 410", async () => {
    const { transport, clock } = aCluster();
    await clock.run(SECOND);
    transport.restart();
    const seen = [];
    const request = {
      method: "GET",
      path: "/api/v1/nodes",
      query: { resourceVersion: "2" },
      timeoutMs: MINUTE,
    } as const;
    await clock.finish(transport.watch(request, (event) => seen.push(event)).ended);
    expect(seen).toMatchObject([{ type: "ERROR", object: { code: 410 } }]);
  });

  it("refuses what no stored role grants", async () => {
    const { transport, client } = aCluster();
    const rbac = "/apis/rbac.authorization.k8s.io/v1";
    const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["list"] }];
    await client.create(`${rbac}/clusterroles`, { metadata: { name: "r" }, rules });
    const binding = { roleRef: { kind: "ClusterRole", name: "r" }, subjects: [{ kind: "Group", name: "g" }] };
    await client.create(`${rbac}/namespaces/default/rolebindings`, { metadata: { name: "r" }, ...binding });
    const user = transport.as({ username: "u", groups: ["g"] });
    const status = async (path) => (await user.request({ method: "GET", path, timeoutMs: SECOND })).status;
    expect([await status(PODS), await status(`${PODS}/a`), await status("/api/v1/pods")]).toEqual([200, 403, 403]);
  });

  it("moves a silent node's pods after five minutes, but a StatefulSet's only once the Node is deleted", async () => {
    const { clock, client, kubelets } = aCluster();
    for (const kind of ["deployments", "statefulsets", "daemonsets"]) {
      await client.create(`/apis/apps/v1/namespaces/default/${kind}`, { metadata: { name: kind }, spec: { template } });
    }
    await clock.run(SECOND);
    kubelets.add({ name: "two", instanceId: "i-two" }).boot();
    kubelets.of("one").stop();
    const onTwo = () =>
      kubelets
        .of("two")
        .running()
        .map(({ owner }) => owner);
    await clock.run(5 * MINUTE);
    expect(onTwo()).toEqual(["DaemonSet"]);
    await clock.run(MINUTE);
    expect(onTwo()).toEqual(["DaemonSet", "ReplicaSet"]);
    await client.delete("/api/v1/nodes/one");
    await clock.run(80 * SECOND);
    expect(onTwo()).toEqual(["DaemonSet", "ReplicaSet", "StatefulSet"]);
  });

  it("schedules around a cordon, and around a soft taint while there is another node", async () => {
    const { clock, client, kubelets } = aCluster(["cordoned", "shunned", "plain"]);
    await clock.run(SECOND);
    await client.patch("/api/v1/nodes/cordoned", { spec: { unschedulable: true } });
    await client.patch("/api/v1/nodes/shunned", { spec: { taints: [{ key: "a", effect: "PreferNoSchedule" }] } });
    await client.create("/apis/apps/v1/namespaces/default/deployments", {
      metadata: { name: "a" },
      spec: { replicas: 3, template },
    });
    await clock.run(SECOND);
    expect(kubelets.running().map(({ node }) => node)).toEqual(["plain", "plain", "plain"]);
  });
});
