import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { inRotation } from "../../sandbox/aws/targets.ts";
import { expose } from "../../sandbox/exposed-service.ts";
import { TARGET_GROUP_BINDING_DEFINITION, targetGroupBinding } from "../../sandbox/load-balancer-controller.ts";
import { apply, shippedManifest } from "../../sandbox/manifests.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { Traffic } from "../../sandbox/traffic.ts";
import { until } from "../../sandbox/until.ts";
import { deployment, statefulSet } from "../../sandbox/workloads.ts";
import { drainWithKubectl } from "../rivals.ts";
import { onStage, PATIENCE, untilReady } from "../stage.ts";

const GROUP = "workers";
const NAMESPACE = "default";
const REQUEST_EVERY_MS = 50;
const LAG_MS = { application: 2 * SECOND, network: 2 * SECOND, classic: 8 * SECOND };
const DRAIN_SECONDS = 30;

/** `packed`: every replica is on the first node that leaves. The others have one on each of the first two. */
const APPS = [
  { app: "alb-cluster", kind: "application", policy: "Cluster", replicas: 6, startMs: 1500, packed: true },
  { app: "alb-single", kind: "application", policy: "Cluster", replicas: 1, startMs: 2000, packed: true },
  { app: "alb-local", kind: "application", policy: "Local", replicas: 2, startMs: 2000, packed: true },
  { app: "nlb-cluster", kind: "network", policy: "Cluster", replicas: 2, startMs: 3000, packed: true, stateful: true },
  { app: "nlb-local", kind: "network", policy: "Local", replicas: 2, startMs: 2500 },
  { app: "classic-cluster", kind: "classic", policy: "Cluster", replicas: 2, startMs: 1500 },
  { app: "classic-local", kind: "classic", policy: "Local", replicas: 2, startMs: 3000 },
].map((app) => ({ ...app, namespace: NAMESPACE }));

const EVENTS = {
  "one node of three": { leaving: 1, begin: ({ aws }, ids) => aws.scaleIn(ids[0]) },
  "two at once": { leaving: 2, begin: ({ aws }, ids) => ids.slice(0, 2).map((id) => aws.scaleIn(id)) },
  "a whole roll-out": {
    leaving: 3,
    begin({ aws }) {
      aws.newTemplateVersion(GROUP);
      aws.startRefresh(GROUP, { Preferences: { MinHealthyPercentage: 100, MaxHealthyPercentage: 200 } });
    },
  },
};

const CONTESTANTS = {
  "node-drainer": (sandbox) => sandbox.addGroup({ name: GROUP }),
  // With no launch hook, a warm-up is what gives its new nodes the time to become healthy targets.
  "kubectl drain": (sandbox) => drainWithKubectl(sandbox, { name: GROUP, warmupSeconds: 3 * 60 }),
};

/** Three nodes. Each app is deployed while only the nodes that it is meant for are there. */
async function deployApps(sandbox: Sandbox) {
  const instances = [];
  let pods = 0;
  for (const apps of [APPS.filter(({ packed }) => packed), APPS.filter(({ packed }) => !packed), []]) {
    instances.push(...(await sandbox.addNodes(GROUP, 1)));
    for (const { app, stateful, replicas, startMs, packed } of apps) {
      const apart = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app } } };
      const topologySpreadConstraints = [{ ...apart, maxSkew: 1, whenUnsatisfiable: "ScheduleAnyway" }];
      const spec = packed ? {} : { topologySpreadConstraints };
      await apply(sandbox.kube, [
        (stateful ? statefulSet : deployment)(app, { replicas, startMs, stopMs: 2000, spec }),
      ]);
      pods += replicas;
    }
    await untilReady(sandbox, instances, pods);
  }
  return instances.map(({ id }) => id);
}

async function exposeApps(sandbox: Sandbox, traffic: Traffic) {
  const { kube } = sandbox;
  await apply(kube, [TARGET_GROUP_BINDING_DEFINITION]);
  await until("the kind is served", () => kube.get("/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings").catch(() => {}));
  await until("every pod is an endpoint", () => APPS.every((app) => traffic.serving(app) === app.replicas));
  const addresses = [];
  for (const app of APPS) {
    const { address, stop } = await expose(sandbox, traffic, {
      ...app,
      lagMs: LAG_MS[app.kind],
      drainSeconds: DRAIN_SECONDS,
    });
    sandbox.onClose(stop);
    if (app.kind === "application") await apply(kube, [targetGroupBinding(app.app, address)]);
    addresses.push(address);
  }
  return addresses;
}

/** `ready` resolves when every world is set up, so that none is measured while another's control plane starts. */
const measure = (addGroup, { leaving, begin }, ready: () => Promise<unknown>) =>
  onStage({ settings: { KEEP_SERVING: "all" } }, async (sandbox) => {
    const { aws } = sandbox;
    await apply(sandbox.kube, shippedManifest("rbac-replace-first.yaml"));
    addGroup(sandbox);
    const ids = await deployApps(sandbox);
    const traffic = new Traffic(sandbox);
    sandbox.onClose(traffic.stop);
    const addresses = await exposeApps(sandbox, traffic);
    sandbox.bootstrap = () => ({ joinMs: 2 * SECOND });
    await ready();

    const tallies = APPS.map((app, index) => traffic.send(app, addresses[index], REQUEST_EVERY_MS));
    const startedAt = Date.now();
    begin(sandbox, ids);
    const gone = ids.slice(0, leaving);
    const areOff = () => gone.every((id) => aws.machine(id).state === "terminated");
    await until("the machines are gone", areOff, PATIENCE + 10 * MINUTE);
    const ms = Date.now() - startedAt;
    const recovered = (app, index: number) =>
      traffic.serving(app) === app.replicas &&
      inRotation(aws.account, addresses[index]).every((id) => traffic.passes(app, id));
    await until("every request is answered again", () => APPS.every(recovered), PATIENCE);
    await sleep(SECOND);
    traffic.stop();
    return {
      ms,
      sent: tallies.reduce((sum, { sent }) => sum + sent, 0),
      failed: tallies.map(({ failed }) => failed),
      darkMs: APPS.reduce((sum, { app }) => sum + traffic.darkMs(NAMESPACE, app), 0),
    };
  });

export async function requests(report, { quick }) {
  const events = Object.entries(EVENTS).slice(0, quick ? 1 : undefined);
  const worlds = events.flatMap(([event, what]) =>
    Object.entries(CONTESTANTS).map(([by, addGroup]) => ({ event, by, what, addGroup })),
  );
  // Most of the time goes in waiting for the load balancers, so the worlds run side by side, begun a little apart.
  let setUp = 0;
  const results = await Promise.all(
    worlds.map(async ({ event, by, what, addGroup }, index) => {
      const ready = async () => {
        setUp++;
        await until("every world is set up", () => setUp === worlds.length, PATIENCE);
        await sleep((worlds.length - index) * 3 * SECOND);
      };
      await sleep(index * 3 * SECOND);
      return { event, by, ...(await measure(addGroup, what, ready)) };
    }),
  );

  report.table(
    results.map(({ event, by, ms, sent, failed, darkMs }) => ({
      leaving: event,
      by,
      took: `${Math.round(ms / SECOND)} s`,
      "no Ready pod": `${(darkMs / SECOND).toFixed(1)} s`,
      failed: `${failed.flat().length} of ${sent}`,
      ...Object.fromEntries(APPS.map(({ app }, index) => [app, failed[index].length])),
    })),
  );
  for (const { event, failed, sent, darkMs } of results.filter(({ by }) => by === "node-drainer")) {
    const [first] = failed.flat();
    const figure = `${failed.flat().length} of ${sent} failed${first ? `, such as: ${first.why}` : ""}`;
    report.target(!first, `${event}, no request fails`, figure);
    report.target(darkMs === 0, `${event}, every workload keeps a Ready pod`, `${darkMs} ms without one`);
  }
}
