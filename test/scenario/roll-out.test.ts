import { describe, expect } from "vitest";
import type { Instance } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/until.ts";
import { budget, claimedVolume, deployment, mounting, pod, statefulSet } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const everywhere = { alsoInMemory: true };
const AVOID = "status-taint.cluster-autoscaler.kubernetes.io/node-drainer";
const LAUNCH_FIRST = { MinHealthyPercentage: 100, MaxHealthyPercentage: 110 };
const TERMINATE_FIRST = { MinHealthyPercentage: 50 };

/** Nodes whose launch template has just got a new version, with what `workloadsOf` gives for each. */
async function outdatedGroup(
  world: World,
  count: number,
  workloadsOf = (_: Instance, _index: number) => [],
  spec = {},
) {
  world.addGroup({ name: GROUP, ...spec });
  const instances = await world.addNodes(GROUP, count);
  await world.deploy(...instances.flatMap(workloadsOf));
  world.aws.newTemplateVersion(GROUP);
  return instances;
}

const HOSTNAME = "kubernetes.io/hostname";

/** A bound claim whose volume only `node` can reach: a local disk, or an EBS volume in a zone with no other node. */
function pinnedVolume(name: string, node: string, kind: "local" | "EBS") {
  const [volume, claim] = claimedVolume(name);
  const terms = [{ matchExpressions: [{ key: HOSTNAME, operator: "In", values: [node] }] }];
  Object.assign(volume.spec, { nodeAffinity: { required: { nodeSelectorTerms: terms } } });
  if (kind === "local") Object.assign(volume.spec, { local: { path: "/mnt/disk" }, csi: undefined });
  else claim.metadata.annotations["volume.kubernetes.io/storage-provisioner"] = "ebs.csi.aws.com";
  return [volume, claim];
}

const oneAppEach = ({ node }: Instance, index: number) => [deployment(`app-${index}`, { replicas: 2, prefer: node })];

/** As Terraform or the console would start it. */
const startRefresh = (world: World, Preferences: object) =>
  world.aws.startRefresh(GROUP, { Preferences: { SkipMatching: true, ...Preferences } });

const refreshEnds = (world: World) =>
  until("the refresh has ended", () => world.aws.refreshOf(GROUP).EndTime && world.aws.refreshOf(GROUP).Status);

const serving = (world: World) => world.aws.instancesOf(GROUP, "InService").map(({ id }) => world.instance(id));

async function expectCleanAfterOneSweep(world: World) {
  const sweep = world.fn.start({ action: "sweep" });
  await until("the sweep has cleaned up, or ended", async () => {
    const ended = sweep.result !== undefined;
    const marks = (await Promise.all(serving(world).map((instance) => world.marks(instance)))).flat();
    if (ended) expect(marks).toEqual([]);
    return marks.length === 0;
  });
  expect(world.aws.group(GROUP).suspended.size).toBe(0);
}

describe.concurrent("an instance refresh", () => {
  scenario("replaces every node, moves each pod once, and leaves nothing behind", async (world) => {
    const old = await outdatedGroup(world, 3, oneAppEach);
    startRefresh(world, LAUNCH_FIRST);

    expect(await refreshEnds(world)).toBe("Successful");
    for (const [index, instance] of old.entries()) {
      expect(await world.ending(instance)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      expect(world.runs(`app-${index}`).map(({ end }) => end)).toEqual(["stopped", "stopped", undefined, undefined]);
    }
    await world.fn.idle();
    await expectCleanAfterOneSweep(world);
    expect(await world.kube.list("/api/v1/nodes")).toHaveLength(3);
  });

  scenario(
    "marks only its outdated nodes, by the sweep alone too, until a person cancels it",
    everywhere,
    async (world) => {
      const old = await outdatedGroup(world, 2, undefined, { suspended: ["Launch"] });
      const current = await world.addNode({ templateVersion: 2 });
      world.loseEvents();
      startRefresh(world, LAUNCH_FIRST);
      await until("it is under way", () => world.aws.refreshOf(GROUP).Status === "InProgress");
      await world.sweep();
      // Without the label, by which each sweep reads the leaving nodes whole.
      for (const instance of old) expect(await world.marks(instance)).toEqual(["node-drainer/marks", AVOID]);
      expect(await world.marks(current)).toEqual([]);

      world.aws.perform("autoscaling:CancelInstanceRefresh", { AutoScalingGroupName: GROUP });
      expect(await refreshEnds(world)).toBe("Cancelled");
      await world.sweep();
      for (const instance of old) expect(await world.marks(instance)).toEqual([]);
    },
  );

  scenario("knows its outdated nodes where the group says $Latest", async (world) => {
    const [old] = await outdatedGroup(world, 1, undefined, { suspended: ["Launch"], templateVersion: "$Latest" });
    const current = await world.addNode({ templateVersion: 2 });
    startRefresh(world, LAUNCH_FIRST);

    await until("the old node is marked", async () => (await world.marks(old)).includes(AVOID));
    await world.fn.idle();
    expect(await world.marks(current)).toEqual([]);
  });

  scenario("that terminates first has its evictions wait for the replacement", everywhere, async (world) => {
    const [leaving] = await outdatedGroup(world, 1, oneAppEach);
    world.bootstrap = () => ({ readyMs: Infinity });
    startRefresh(world, TERMINATE_FIRST);
    const { id } = await until("a replacement is launching", () => world.aws.instancesOf(GROUP, "Pending:Wait")[0]);
    await world.cordoned(leaving);
    await world.expectHeld(leaving);
    expect(world.runs("app-0").filter(({ signalledAt }) => signalledAt)).toEqual([]);
    expect(world.log(leaving)).toContain(id);

    await world.instance(id).kubelet.setReady(true);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    expect(await refreshEnds(world)).toBe("Successful");
  });

  scenario("lets go of a node whose pods cannot start elsewhere until it is gone", async (world) => {
    const spread = {
      maxSkew: 1,
      topologyKey: HOSTNAME,
      whenUnsatisfiable: "DoNotSchedule",
      labelSelector: { matchLabels: { app: "web" } },
    };
    const [old] = await outdatedGroup(world, 1, ({ node }) => [
      ...pinnedVolume(`disk-${world.namespace}`, node, "local"),
      statefulSet("db", { spec: mounting(`disk-${world.namespace}`) }),
      deployment("web", { replicas: 2, spec: { topologySpreadConstraints: [spread] } }),
    ]);
    startRefresh(world, LAUNCH_FIRST);

    expect(await refreshEnds(world)).toBe("Successful");
    expect(world.log(old, /warn/)).toMatch(/StatefulSet \S+db: pod db-0 cannot start while this Node exists/);
    expect(world.log(old, /warn/)).toMatch(/Deployment \S+web: .* cannot start while this Node exists/);
  });

  scenario("is not failed by a bare CI runner pod", async (world) => {
    await outdatedGroup(world, 2, ({ node }, index) => [pod(`ci-runner-${index}`, { prefer: node })]);
    startRefresh(world, LAUNCH_FIRST);

    expect(await refreshEnds(world)).toBe("Successful");
    await expectCleanAfterOneSweep(world);
  });
});

describe.concurrent("a roll-out is cancelled before its next batch, with the reason on record and nothing left behind,", () => {
  async function expectStopped(world: World, survivors: Instance[], reason: RegExp) {
    expect(await refreshEnds(world)).toBe("Cancelled");
    expect(survivors.map(({ id }) => world.aws.stateOf(id))).toEqual(survivors.map(() => "InService"));
    await until("it is counted", () => world.total("RollOutsStopped"));
    expect(world.log(undefined, /warn|error/)).toMatch(new RegExp(`refresh.*${reason.source}`, "i"));
    await expectCleanAfterOneSweep(world);
    expect(world.total("RollOutsStopped")).toBe(1);
  }

  for (const refreshWaitsForTerminateHook of [true, false]) {
    const options = { aws: { quirks: { refreshWaitsForTerminateHook } }, settings: { DRAIN_TIMEOUT: "6s" } };
    const batches = refreshWaitsForTerminateHook ? "wait" : "do not wait";
    scenario(`when a drain is abandoned, where batches ${batches} for the terminate hook`, options, async (world) => {
      const blocked = ({ node }, index) =>
        index ? [] : [deployment("db", { prefer: node }), budget("db", { minAvailable: 1 })];
      const [first, ...rest] = await outdatedGroup(world, 3, blocked);
      startRefresh(world, LAUNCH_FIRST);

      expect(await world.ending(first)).toMatchObject({ result: "ABANDON" });
      // A batch that has begun is past stopping.
      await expectStopped(world, refreshWaitsForTerminateHook ? rest : rest.slice(1), /abandon/);
    });
  }

  const notWaiting = { aws: { quirks: { refreshWaitsForTerminateHook: false } }, settings: { DRAIN_TIMEOUT: "6s" } };
  scenario("when a drain is abandoned that only the sweep began", notWaiting, async (world) => {
    const blocked = ({ node }, index) =>
      index ? [] : [deployment("db", { prefer: node }), budget("db", { minAvailable: 1 })];
    const [first, , last] = await outdatedGroup(world, 3, blocked);
    world.delivers = (event) => !event["detail-type"].includes("terminate Lifecycle");
    startRefresh(world, LAUNCH_FIRST);
    await world.logged(undefined, new RegExp(`Waiting: the drain of ${first.id}`));
    world.delivers = () => true;
    world.fn.start({ action: "sweep" });

    expect(await world.ending(first)).toMatchObject({ result: "ABANDON" });
    await expectStopped(world, [last], /abandon/);
  });

  scenario("when new nodes keep failing the gate", { settings: { READY_TIMEOUT: "4s" } }, async (world) => {
    const old = await outdatedGroup(world, 2, oneAppEach);
    world.bootstrap = () => ({ readyMs: Infinity });
    startRefresh(world, LAUNCH_FIRST);

    await expectStopped(world, old, /launch/);
    expect(world.kubelets.runs.filter(({ signalledAt }) => signalledAt)).toEqual([]);
  });

  scenario("when no new node can attach a moved pod's volume", { settings: { READY_TIMEOUT: "6s" } }, async (world) => {
    const name = `ebs-${world.namespace}`;
    const database = ({ node }, index) =>
      index ? [] : [...pinnedVolume(name, node, "EBS"), statefulSet("db", { spec: mounting(name) })];
    const [, ...rest] = await outdatedGroup(world, 2, database);
    startRefresh(world, LAUNCH_FIRST);

    await expectStopped(world, rest, /db has 0 of 1/);
  });

  scenario("when the moved workloads do not get Ready again", { settings: { READY_TIMEOUT: "10s" } }, async (world) => {
    const [, ...rest] = await outdatedGroup(world, 3, oneAppEach);
    world.bootstrap = () => ({ breaksPods: true });
    startRefresh(world, LAUNCH_FIRST);

    await expectStopped(world, rest, /app-0/);
  });
});

describe.concurrent("a refresh that asked for a rollback", () => {
  scenario(
    "gets one when moved pods do not come up, and their budget is kept",
    { settings: { READY_TIMEOUT: "8s" } },
    async (world) => {
      world.addGroup({ name: GROUP });
      const [first, second] = await world.addNodes(GROUP, 2);
      await world.deploy(deployment("web", { replicas: 2, prefer: first.node }), budget("web", { maxUnavailable: 1 }));
      const Version = String(world.aws.newTemplateVersion(GROUP, { use: false }));
      world.bootstrap = ({ templateVersion }) => ({ breaksPods: templateVersion === 2 });
      const DesiredConfiguration = { LaunchTemplate: { LaunchTemplateName: GROUP, Version } };
      world.aws.startRefresh(GROUP, { Preferences: { ...LAUNCH_FIRST, AutoRollback: true }, DesiredConfiguration });

      expect(await refreshEnds(world)).toBe("RollbackSuccessful");
      expect(serving(world).map(({ machine }) => machine.templateVersion)).toEqual([1, 1]);
      expect([world.aws.stateOf(second.id), (await world.ending(first)).result]).toEqual(["InService", "CONTINUE"]);
      await expectCleanAfterOneSweep(world);
    },
  );
});

describe.concurrent("a group that retains instances on ABANDON", () => {
  scenario(
    "keeps the blocked pod running, until the instance is let go by hand",
    { settings: { DRAIN_TIMEOUT: "6s" } },
    async (world) => {
      world.addGroup({ name: GROUP, retainOnAbandon: true });
      const kept = await world.nodeRunning(deployment("db"), budget("db", { minAvailable: 1 }));
      world.aws.scaleIn(kept.id);
      await world.reaches(kept, "Terminating:Retained");
      await world.fn.idle();
      await world.sweep();
      expect([kept.kubelet.running().length, await world.isCordoned(kept)]).toEqual([1, true]);

      await world.relaxBudget("db");
      world.aws.terminate(kept.id, { decrement: false });
      expect(await world.ending(kept)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      await until("its Node is gone", async () => !(await world.node(kept)));
    },
  );
});

describe.concurrent("a roll window", () => {
  scenario(
    "has the sweep upgrade a group, and stop at a kubelet that is newer than the control plane",
    async (world) => {
      const tags = { [`kubernetes.io/cluster/${world.clusterName}`]: "owned", "node-drainer:roll-window": "Always" };
      await outdatedGroup(world, 1, oneAppEach, { tags });
      world.aws.account.timing.longestSoak = 500;
      await world.sweepUntil("the group is rolled", () => /Group workers is rolled/.test(world.log()));
      const [upgraded] = serving(world);
      expect([upgraded.machine.templateVersion, world.runs("app-0").length]).toEqual([2, 4]);

      world.bootstrap = () => ({ kubeletVersion: "v1.99.0" });
      world.aws.newTemplateVersion(GROUP);
      await world.sweepUntil("it is stopped", () => world.aws.refreshOf(GROUP).Status === "Cancelled");
      expect(world.log()).toMatch(/Stopped instance refresh .* is 1\.99, which is newer than the control plane/);
      expect([serving(world).map(({ id }) => id), world.runs("app-0").length]).toEqual([[upgraded.id], 4]);
    },
  );
});
