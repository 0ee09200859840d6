import { describe, expect } from "vitest";
import { TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import { SWEEP } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/until.ts";
import { budget, deployment } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP, type World } from "./support/world.ts";

const everywhere = { alsoInMemory: true };

/** `count` nodes with one pod of `web` each, and a spare node in another group. */
async function busyGroup(world: World, count: number, options = {}) {
  world.addGroup({ name: GROUP, hooks: [{ ...TERMINATE_HOOK, heartbeatSeconds: 30 }] });
  const instances = await world.addNodes(GROUP, count);
  const term = { labelSelector: { matchLabels: { app: "web" } }, topologyKey: "kubernetes.io/hostname" };
  const apart = { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: term }] };
  await world.deploy(
    deployment("web", { replicas: count, spec: { affinity: { podAntiAffinity: apart } }, ...options }),
  );
  expect(instances.map((instance) => world.runs("web", instance).length)).toEqual(Array(count).fill(1));
  await world.addNode({}, undefined, "spare");
  return instances;
}

describe.concurrent("the sweep", () => {
  scenario("changes nothing in a cluster at rest", async (world) => {
    await world.nodeRunning(deployment("web"));

    expect(await world.sweep()).toMatchObject({ outcome: "swept", instances: [], errors: [] });
    expect(world.audit().filter(({ verb }) => !/get|list|watch/.test(verb))).toEqual([]);
    expect([world.metric("Sweeps"), world.total("SweepErrors")]).toEqual([[1], 0]);
  });

  scenario("drains a node whose event was lost", everywhere, async (world) => {
    world.loseEvents();
    const leaving = await world.nodeRunning(deployment("web", { replicas: 2 }));
    world.aws.scaleIn(leaving.id);

    const { instances } = await world.sweep();
    expect(instances).toContainEqual(expect.objectContaining({ instanceId: leaving.id, outcome: "completed" }));
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  });

  const awkward = { aws: { quirks: { shortPages: true, actionLagMs: 2500 } } };
  scenario("finds a wait on a later page, and one whose action is not there yet", awkward, async (world) => {
    world.loseEvents();
    for (const name of ["a", "b", "c", "d"]) world.addGroup({ name });
    const leaving = await world.nodeRunning(deployment("web"));
    await world.sweep();
    world.aws.scaleIn(leaving.id);

    await world.sweepUntil("it has ended", () => world.action(leaving).endedAt);
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
  });

  scenario("leaves alone a drain that an invocation is working on", async (world) => {
    const leaving = await world.nodeRunning(deployment("web", { stopMs: Infinity, graceSeconds: 600 }));
    world.aws.scaleIn(leaving.id);
    const web = await world.signalled("web");

    await world.sweep();
    world.kubelets.exit(web);
    expect(await world.answerTo(world.action(leaving).event)).toMatchObject({ outcome: "completed" });
  });

  scenario("carries on from an invocation that ran short of time", { functionTimeoutMs: 8000 }, async (world) => {
    const leaving = await world.nodeRunning(deployment("web"), budget("web", { minAvailable: 1 }));
    world.aws.scaleIn(leaving.id);
    expect(await world.answerTo(world.action(leaving).event)).toMatchObject({ outcome: "handed-over" });
    expect(await world.isCordoned(leaving)).toBe(true);

    await world.relaxBudget("web");
    await world.sweep({ timeoutMs: 900_000 });
    expect(world.action(leaving)).toMatchObject({ result: "CONTINUE" });
    expect(world.runs("web")[0].end).toBe("stopped");
  });

  const shortLives = { functionTimeoutMs: 6000, settings: { DRAIN_TIMEOUT: "12s" } };
  scenario("keeps the first deadline through invocations that are each too short for it", shortLives, async (world) => {
    const leaving = await world.nodeRunning(deployment("web", { graceSeconds: 1 }), budget("web", { minAvailable: 1 }));
    world.aws.scaleIn(leaving.id);
    await world.answerTo(world.action(leaving).event);

    await world.sweepUntil("a sweep has ended it", () => world.action(leaving).endedAt);
    const { result, startedAt, endedAt } = world.action(leaving);
    expect(result).toBe("ABANDON");
    // The pod is told to stop two seconds before the deadline, which counts from a time that is cut to seconds.
    expect(endedAt - startedAt).toBeGreaterThanOrEqual(9000);
  });

  scenario("goes on with the others when one group and one instance fail", async (world) => {
    world.loseEvents();
    const unlucky = await world.addNode();
    const inBrokenGroup = await world.addNode({}, undefined, "broken");
    const leaving = await world.nodeRunning(deployment("web", { replicas: 3 }));
    const error = { code: "AccessDenied", status: 403 };
    world.aws.inject({ match: ({ input }) => input.AutoScalingGroupName === "broken", error });
    world.aws.inject({ match: ({ input }) => input.InstanceId === unlucky.id, error });
    for (const { id } of [inBrokenGroup, unlucky, leaving]) world.aws.scaleIn(id);

    const sweep = world.fn.start(SWEEP, { timeoutMs: 20_000 });
    expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    const { answer } = await sweep.done;
    expect(answer.errors.join()).toContain("broken");
    expect(JSON.stringify(answer)).toContain(unlucky.id);
    expect(world.total("SweepErrors")).toBeGreaterThan(0);
    expect(await world.marks(inBrokenGroup)).toEqual([]);
  });
});

describe.concurrent("a whole group that terminates at once", () => {
  for (const source of ["its events", "the sweep", "a single event"]) {
    scenario(`is cordoned at once by ${source}, so that no pod moves twice`, async (world) => {
      const instances = await busyGroup(world, 4, { startMs: 0 });
      if (source !== "its events") world.loseEvents();
      for (const { id } of instances) world.aws.scaleIn(id);
      if (source === "a single event") await world.fn.invoke(world.action(instances[0]).event);
      if (source !== "its events") await world.sweep();

      for (const instance of instances) {
        expect(await world.ending(instance)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
      }
      expect(world.writes().filter((write) => write.includes("eviction"))).toHaveLength(4);
    });
  }

  const two = { settings: { MAX_CONCURRENT_DRAINS: "2" } };
  scenario("is drained MAX_CONCURRENT_DRAINS at a time, across invocations", two, async (world) => {
    const instances = await busyGroup(world, 4, { stopMs: Infinity, graceSeconds: 600 });
    const stopping = () => world.runs("web").filter(({ signalledAt, end }) => signalledAt && !end);
    for (const { id } of instances) world.aws.scaleIn(id);
    for (const instance of instances) await world.cordoned(instance);
    await until("two drains have begun", () => stopping().length >= 2);
    const beating = ({ startedAt, heartbeats }) => heartbeats.at(-1) > startedAt + 5000;
    await until("all four get heartbeats", () => world.aws.actions.every(beating));
    expect(stopping()).toHaveLength(2);
    const excluded = (marks: string[]) => marks.some((mark) => mark.includes("load-balancers"));
    expect((await Promise.all(instances.map((instance) => world.marks(instance)))).filter(excluded)).toHaveLength(2);

    for (const run of stopping()) world.kubelets.exit(run);
    world.sweepEvery(3000);
    await until("the other two have begun", () => stopping().length === 2);
    for (const run of stopping()) world.kubelets.exit(run);
    for (const instance of instances) {
      expect(await world.ending(instance)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    }
  });
});
