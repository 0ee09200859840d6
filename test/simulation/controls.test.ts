import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { planCommand } from "../../src/cli/commands.ts";
import { pause, resume } from "../../src/cli/controls/pause.ts";
import { distinctWaits } from "../../src/inspect/history.ts";
import { standingPauses } from "../../src/inspect/pauses.ts";
import { TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import { Client } from "../sandbox/client.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import { HAPPENINGS } from "./happenings.ts";
import { OnCall } from "./on-call.ts";
import { stuck } from "./scenarios.ts";
import { ALICE } from "./session.ts";
import { COMMAND, DRAINER } from "./world.ts";

const happen = ({ run }: OnCall, what: keyof typeof HAPPENINGS, step = {}) => HAPPENINGS[what](run.world, step);
const crash = ({ run }: OnCall) => {
  for (const invocation of [...run.lambda.running]) invocation.kill("by the test");
};
const near = (ms: number, seconds = 5) =>
  expect.toSatisfy((actual: number) => Math.abs(actual - ms) <= seconds * SECOND);
/** A held pod is deleted its 30 s of grace before the deadline, and the drain is over once it has stopped. */
const lastCall = (deadlineMs: number) => near(deadlineMs - 30 * SECOND);

/** A drain that a budget has blocked for a minute, of the five that it has. */
async function blocked(parts = {}) {
  const person = await OnCall.start({ workloads: [stuck], ...parts });
  await person.wait(MINUTE);
  return person;
}

describe("pause", () => {
  it("holds a running drain through hand-overs and a crash, and resume lets it go on at once", async () => {
    const person = await blocked();
    const pausedAt = person.now;
    expect(await person.pause()).toMatchObject({ outcome: "paused", reason: expect.stringContaining("1 instance") });
    expect(person.now - pausedAt).toBeLessThan(5 * SECOND);
    happen(person, "budgets are lifted");
    await person.wait(20 * MINUTE);
    crash(person);
    await person.wait(20 * MINUTE);
    expect(person.evictedAt).toEqual([]);
    expect(await person.status()).toMatchObject({
      group: { paused: { scope: "cluster", by: ALICE, at: expect.any(String) } },
      instance: {
        state: "draining",
        wait: { paused: true, secondsLeft: expect.closeTo(240, -1), blocker: expect.stringContaining(ALICE) },
      },
    });

    const resumedAt = person.now;
    await person.resume();
    expect(await person.finish()).toMatchObject([{ result: "CONTINUE" }]);
    expect(person.evictedAt[0] - resumedAt).toBeLessThan(5 * SECOND);
    expect([person.said(/^Paused by/), person.said(/^Resumed/)].map(({ length }) => length)).toEqual([1, 1]);
  });

  it.each(["abandon", "force"])("stops the deadline, counting two pauses at once as one (%s)", async (policy) => {
    const person = await blocked({ settings: { ON_DRAIN_TIMEOUT: policy } });
    const pausedAt = person.now;
    await person.pause("group-1");
    await person.wait(10 * MINUTE);
    await person.pause();
    await person.wait(10 * MINUTE);
    expect(await person.resume("group-1")).toMatchObject({ outcome: "refused" });
    await person.wait(10 * MINUTE);
    const stoodStill = person.now - pausedAt;
    await person.resume();
    await person.wait(2 * MINUTE);
    crash(person);
    expect(person.evictedAt).toEqual([]);
    const [drain] = await person.finish();
    expect(drain.result).toBe(policy === "force" ? "CONTINUE" : "ABANDON");
    expect(drain.lasted).toEqual(
      policy === "force" ? near(stoodStill + 5 * MINUTE, 90) : lastCall(stoodStill + 5 * MINUTE),
    );
  });

  it("holds a pod that is past its latest start, if it comes during a slow read", async () => {
    const person = await OnCall.start({ workloads: [{ kind: "Pod", traits: ["doNotDisrupt"], graceSeconds: 60 }] });
    await person.wait(200 * SECOND);
    const { cluster } = person.run.world;
    const serve = cluster.serve.bind(cluster);
    let reading = false;
    cluster.serve = (request, user) => {
      if (!request.path.endsWith("/poddisruptionbudgets")) return serve(request, user);
      reading = true;
      return { ...serve(request, user), delayMs: 9 * SECOND };
    };
    crash(person);
    await person.wait(2 * MINUTE, () => reading);
    await person.pause();
    await person.wait(MINUTE);
    expect([reading, person.evictedAt]).toEqual([true, []]);
    await person.resume();
    expect(await person.finish()).toMatchObject([{ result: "CONTINUE" }]);
  });

  it("cordons a node that leaves later, and leaves other groups alone", async () => {
    const person = await OnCall.start({ groups: [{ size: 2 }, { size: 2 }], story: [] });
    await person.pause("group-1");
    happen(person, "scale in", { group: 0 });
    happen(person, "scale in", { group: 1 });
    await person.wait(10 * MINUTE);
    expect(person.actions.map(({ result }) => result)).toEqual([undefined, "CONTINUE"]);
    const { spec, metadata } = person.run.world.nodeOf(person.first);
    expect([spec.unschedulable, Object.keys(metadata.labels).filter((key) => /exclude/.test(key))]).toEqual([true, []]);
    await person.resume("group-1");
    await person.finish();
  });

  it("gives up its turn to a drain of another group", async () => {
    const settings = { MAX_CONCURRENT_DRAINS: 1, DRAIN_TIMEOUT: 3600 };
    const person = await blocked({ groups: [{ size: 2 }, { size: 1 }], settings });
    await person.pause("group-1");
    const turns = async () =>
      (await person.session.use(({ cluster }) => cluster.leases.all())).filter(({ kind }) => kind === "turn");
    const held = turns();
    await person.wait(SECOND);
    expect(await held).toEqual([]);
  });

  it("does not hold a Spot interruption", async () => {
    const person = await OnCall.start({ groups: [{ size: 2, spot: true }], story: [] });
    await person.pause();
    const warnedAt = person.now;
    happen(person, "Spot interruption");
    await person.wait(MINUTE);
    expect(person.evictedAt[0] - warnedAt).toBeLessThan(5 * SECOND);
    expect(await person.extend(person.first, HOUR)).toMatchObject({ reason: expect.stringMatching(/Spot warning/) });
    expect((await person.status()).instance.note).toMatch(/^Spot warning: EC2 takes it at /);
  });

  it("lets the pods go in order when the hook is about to reach its own limit", async () => {
    const groups = [{ size: 2, hooks: [{ ...TERMINATE_HOOK, heartbeatSeconds: 30 }] }];
    const person = await OnCall.start({ groups, story: [] });
    await person.pause();
    happen(person, "scale in");
    await person.wait(51 * MINUTE);
    const [{ startedAt, result, endedBy }] = person.actions;
    expect([result, endedBy]).toEqual(["CONTINUE", "call"]);
    expect(person.evictedAt[0] - startedAt).toBeGreaterThan(44 * MINUTE);
  });

  it("evicts nothing even then where the group retains the instance", async () => {
    const groups = [{ size: 2, retainOnAbandon: true, hooks: [{ ...TERMINATE_HOOK, heartbeatSeconds: 30 }] }];
    const person = await OnCall.start({ groups, story: [] });
    await person.pause();
    happen(person, "scale in");
    await person.run.advance(51 * MINUTE);
    expect([person.evictedAt, person.run.world.aws.stateOf(person.first)]).toEqual([[], "Terminating:Retained"]);
  });

  it("abandons no launch, and lets a Ready node in", async () => {
    const person = await OnCall.start({ story: [], calmAfter: MINUTE });
    await person.pause();
    happen(person, "bad image");
    happen(person, "scale out");
    await person.wait(2 * MINUTE);
    happen(person, "scale out");
    await person.wait(30 * MINUTE);
    expect(person.actions.map(({ result }) => result)).toEqual([undefined, "CONTINUE"]);
    const resumedAt = person.now;
    await person.resume();
    const [launch] = await person.finish();
    expect([launch.result, launch.endedAt - resumedAt]).toEqual(["ABANDON", near(4 * MINUTE)]);
  });

  it("has no unhealthy instance replaced", async () => {
    const person = await OnCall.start({ story: [], settings: { REPLACE_UNHEALTHY_AFTER: 120 } });
    await person.pause();
    happen(person, "kubelet dies");
    await person.wait(20 * MINUTE);
    expect(person.actions).toEqual([]);
    expect(await person.replace(person.first, { force: true })).toMatchObject({ outcome: "refused" });
    await person.resume();
    await person.wait(3 * MINUTE);
    expect(person.actions[0]).toMatchObject({ instanceId: person.first, transition: "terminate" });
  });

  it("is brought to mind after half an hour, and then every four hours", async () => {
    const person = await OnCall.start({ story: [], workloads: [] });
    await person.pause("group-1");
    expect(await person.pause("group-1")).toMatchObject({ outcome: "unchanged" });
    const notices = async (ms: number) => {
      await person.wait(ms);
      return person.said(/^Still paused: .*alice paused group group-1 .*resume group-1$/).length;
    };
    expect([await notices(29 * MINUTE), await notices(3 * MINUTE), await notices(4 * HOUR + MINUTE)]).toEqual([
      0, 1, 2,
    ]);
  });

  it("costs no more requests than a blocked drain", async () => {
    const person = await blocked();
    await person.pause();
    const before = person.run.lambda.requests;
    await person.wait(30 * MINUTE);
    expect((person.run.lambda.requests - before) / 30).toBeLessThanOrEqual(15);
  });
});

describe("resume", () => {
  /** Alice has paused group-1 and the cluster, and Bob group-2. */
  async function threePauses() {
    const person = await OnCall.start({ groups: [{ size: 1 }, { size: 1 }], workloads: [], story: [] });
    const as = (name: string, answer?: boolean) => ({
      ...person.session,
      who: async () => name,
      confirm: answer === undefined ? undefined : async () => answer,
    });
    const type = (command: Promise<{ outcome: string }>) => person.run.world.clock.finish(command);
    for (const [name, group] of [["alice", "group-1"], ["bob", "group-2"], ["alice"]])
      await type(pause(as(name), group));
    const standing = async () =>
      (await type(person.session.use(standingPauses))).map(({ by, group = "cluster" }) => `${by} ${group}`);
    return { as, type, standing, said: person.session.stdout };
  }

  it("lifts what the same words paused, and names what stays", async () => {
    const { as, type, standing } = await threePauses();
    expect(await type(resume(as("alice"), undefined))).toMatchObject({
      outcome: "resumed",
      reason: expect.stringMatching(/Still paused: group group-1.*group group-2, paused by bob/),
    });
    expect(await standing()).toEqual(["alice group-1", "bob group-2"]);
    await type(resume(as("alice"), undefined));
    expect(await standing()).toEqual(["bob group-2"]);
  });

  it("names someone else's pause, and lifts it only when told to", async () => {
    const { as, type, standing, said } = await threePauses();
    await expect(type(resume(as("bob"), undefined))).rejects.toThrow("Give --yes");
    expect(await type(resume(as("bob", false), undefined))).toMatchObject({ outcome: "declined" });
    expect([said.text, await standing()]).toMatchObject([
      expect.stringContaining("the cluster, paused by alice"),
      { length: 3 },
    ]);
    await type(resume(as("bob", true), undefined));
    expect(await standing()).toEqual(["alice group-1", "bob group-2"]);
    await type(resume(as("carol"), undefined, { all: true, yes: true }));
    expect(await standing()).toEqual([]);
  });

  it("leaves the cluster paused for a colleague who paused it too, even with --yes", async () => {
    const { as, type, standing } = await threePauses();
    expect(await type(pause(as("bob"), undefined))).toMatchObject({ outcome: "paused" });
    expect(await type(resume(as("alice"), undefined, { yes: true }))).toMatchObject({ outcome: "refused" });
    expect(await standing()).toEqual(["alice group-1", "bob group-2", "bob cluster"]);
  });
});

describe("extend", () => {
  it("moves one deadline for good, and adds up", async () => {
    const story = [0, 0].map((at) => ({ at, what: "scale in" }) as const);
    const person = await blocked({ groups: [{ size: 3 }], workloads: [{ ...stuck, replicas: 3 }], story });
    const { deadline } = await person.extend(person.first, 20 * MINUTE);
    expect(Date.parse(deadline) - person.actions[0].startedAt).toEqual(near(25 * MINUTE));
    await person.wait(10 * MINUTE);
    crash(person);
    await person.extend(person.first, 10 * MINUTE);
    // The dead invocation's Lease runs out.
    await person.wait(30 * SECOND);
    expect((await person.status()).instance).toMatchObject({
      controls: [1200, 600].map((seconds) => ({ kind: "extend", by: ALICE, seconds })),
      wait: { deadline: new Date(Date.parse(deadline) + 10 * MINUTE).toISOString() },
    });
    expect((await person.finish()).map(({ lasted }) => lasted)).toEqual([lastCall(35 * MINUTE), lastCall(5 * MINUTE)]);
  });

  it("stops at the hook's own limit", async () => {
    const person = await blocked({ groups: [{ size: 2, hooks: [{ ...TERMINATE_HOOK, heartbeatSeconds: 30 }] }] });
    expect((await person.extend(person.first, 2 * HOUR)).reason).toMatch(/can have no more/);
    expect(await person.extend(person.first, HOUR)).toMatchObject({ outcome: "refused" });
    expect(await person.finish()).toMatchObject([
      { result: "ABANDON", endedBy: "call", lasted: lastCall(48 * MINUTE) },
    ]);
  });

  it("holds through an outage of the cluster that comes after the first deadline", async () => {
    const person = await blocked();
    await person.extend(person.first, HOUR);
    await person.wait(15 * MINUTE);
    happen(person, "cluster is away", { forMs: 20 * MINUTE });
    await person.wait(21 * MINUTE);
    expect(await person.finish()).toMatchObject([{ result: "ABANDON", lasted: lastCall(65 * MINUTE) }]);
  });

  it("starts from the group's own timeout, when no invocation has seen the drain", async () => {
    const groups = [{ size: 2, policy: { "drain-timeout": "47h59m" } }];
    const person = await OnCall.start({ groups, faults: { eventLost: 1 }, calmAfter: MINUTE, firstSweepAt: MINUTE });
    await person.wait(5 * SECOND);
    expect((await person.extend(person.first, HOUR)).reason).toMatch(/already at the limit/);
  });

  it("is not inherited by the instance's next wait", async () => {
    const person = await blocked({ groups: [{ size: 2, retainOnAbandon: true }] });
    await person.extend(person.first, 3 * MINUTE);
    await person.wait(HOUR, () => !!person.actions[0].endedAt);
    await person.wait(5 * SECOND);
    person.run.world.aws.terminate(person.first, { decrement: false });
    expect((await person.finish()).map(({ lasted }) => lasted)).toEqual([near(8 * MINUTE), near(5 * MINUTE)]);
  });
});

describe("release", () => {
  /** When each pod of the first node was told to stop, and by whom. */
  function signals({ run: { world } }: OnCall, instanceId: string) {
    const seen = [];
    const { name } = world.nodeOf(instanceId).metadata;
    world.cluster.store.listen(KINDS.pods, ({ object: { spec, metadata }, previous, cause }) => {
      if (spec.nodeName !== name || !metadata.deletionTimestamp || previous?.metadata.deletionTimestamp) return;
      seen.push({ at: world.clock.now(), by: cause?.user, grace: metadata.deletionGracePeriodSeconds });
    });
    return seen;
  }

  it("names the pods, ends the wait even under a pause, and the completion says who asked", async () => {
    const person = await blocked();
    await person.pause();
    const { outcome, pods } = await person.release(person.first);
    expect([outcome, pods]).toEqual(["released", [expect.stringMatching(/^app-1\//)]]);
    expect(person.session.stdout.text).toContain(`1 pod will be deleted`);
    await person.resume();
    expect(await person.finish()).toMatchObject([{ result: "CONTINUE" }]);
    expect(person.said(/^Completed with CONTINUE: released by .*alice/)).toMatchObject([
      { pods: [expect.stringContaining(pods[0])] },
    ]);
    expect(person.said(/^Finished after/)).toMatchObject([{ pods: { forced: 1, lost: 0 }, forcedPods: pods }]);
  });

  describe.each([
    ["an invocation is at work", () => {}, DRAINER, 0],
    ["the invocation has died", crash, COMMAND, 3],
  ])("when %s", (_, trouble, by, lagSeconds) => {
    it.each([
      [10, 10],
      [500, 30],
    ])("gives a pod that needs %i s to stop %i s", async (needs, gets) => {
      const person = await blocked({
        workloads: [{ ...stuck, stopMs: needs * SECOND, graceSeconds: 600 }],
        firstSweepAt: 59 * SECOND,
      });
      const told = signals(person, person.first);
      trouble(person);
      const askedAt = person.now;
      expect(await person.release(person.first)).toMatchObject({ outcome: "released" });
      const [{ result, endedAt }] = await person.finish();
      expect(told).toEqual([{ by, grace: 30, at: near(askedAt + lagSeconds * SECOND, 1) }]);
      expect([result, endedAt - told[0].at]).toEqual(["CONTINUE", near((gets + 0.9) * SECOND, 1)]);
      expect(distinctWaits(person.said(/^Finished after/))[0].reason).toMatch(/^released by .*alice/);
    });
  });

  it("cordons a node that the function has never seen, so that no successor lands on it", async () => {
    const unseen = { faults: { eventLost: 1 }, calmAfter: MINUTE, firstSweepAt: 59 * SECOND };
    const person = await OnCall.start({ workloads: [{ ...stuck, replicas: 6 }], ...unseen });
    await person.wait(5 * SECOND);
    const { world } = person.run;
    const { name } = world.nodeOf(person.first).metadata;
    await person.release(person.first);
    expect([
      person.actions[0].result,
      world.cluster.store.all(KINDS.pods, ({ spec, status }) => spec.nodeName === name && status.phase !== "Succeeded"),
    ]).toEqual(["CONTINUE", []]);
    await person.finish();
  });

  it("leaves it to the next sweep if no invocation is at work and the person may not delete pods", async () => {
    const person = await blocked({ firstSweepAt: 30 * SECOND });
    const { cluster } = person.run.world;
    const serve = cluster.serve.bind(cluster);
    const forbidden = { status: 403, body: { message: "pods is forbidden" } };
    cluster.serve = (request, user) =>
      user === COMMAND && request.method === "DELETE" ? forbidden : serve(request, user);
    const told = signals(person, person.first);
    crash(person);
    expect(await person.release(person.first)).toMatchObject({ outcome: "released" });
    expect(person.session.stderr.text).toContain("you may not tell the pods to stop: pods is forbidden");
    expect([told, await person.finish()]).toMatchObject([[{ by: DRAINER }], [{ result: "CONTINUE" }]]);
  });

  it("ends the wait within five seconds when the cluster is away", async () => {
    const person = await blocked();
    happen(person, "cluster is away", { forMs: 2 * MINUTE });
    const askedAt = person.now;
    expect(await person.release(person.first)).toMatchObject({ outcome: "released" });
    const [{ result, endedAt }] = await person.finish();
    expect([result, endedAt - askedAt]).toEqual(["CONTINUE", near(0)]);
    expect(distinctWaits(person.said(/^Finished after/))).toMatchObject([{ result: "ENDED", pods: { lost: 1 } }]);
  });

  it("ends the wait though its completion is throttled", async () => {
    const person = await blocked();
    happen(person, "cluster is away", { forMs: 2 * MINUTE });
    const error = { code: "Throttling", status: 400 };
    person.run.world.aws.inject({ match: "autoscaling:CompleteLifecycleAction", caller: "operator", error, times: 3 });
    expect(await person.release(person.first)).toMatchObject({ outcome: "released" });
    expect(person.actions).toMatchObject([{ result: "CONTINUE" }]);
  });

  it("ends a wait that Auto Scaling shows before it knows the action", async () => {
    const lagging = { faults: { eventLost: 1 }, calmAfter: MINUTE, quirks: { actionLagMs: 1500 } };
    const person = await OnCall.start({ workloads: [stuck], firstSweepAt: 50 * SECOND, ...lagging });
    await person.wait(SECOND / 10);
    expect(await person.release(person.first)).toMatchObject({ outcome: "released" });
    expect(person.actions).toMatchObject([{ result: "CONTINUE" }]);
  });

  it.each([0, 1])("lets a retained instance go without a second drain (events lost: %i)", async (eventLost) => {
    const groups = [{ size: 2, retainOnAbandon: true }];
    const person = await blocked({ groups, faults: { eventLost }, calmAfter: 10 * MINUTE });
    await person.wait(6 * MINUTE);
    expect((await person.status()).instance.state).toBe("retained");
    const told = signals(person, person.first);
    expect(await person.release(person.first)).toMatchObject({ outcome: "released", pods: [expect.any(String)] });
    const [, second] = await person.finish();
    expect([second, told.length]).toMatchObject([{ result: "CONTINUE", lasted: near(5 * SECOND) }, 1]);
    if (!eventLost) expect(person.said(/^Finished after/).at(-1)).toMatchObject({ pods: { forced: 1 } });
    expect(person.run.world.aws.stateOf(person.first)).toBeUndefined();
  });

  it("changes nothing when it is declined, or when the wait has ended while the question stood", async () => {
    const person = await blocked({ groups: [{ size: 2, retainOnAbandon: true }] });
    person.session.confirm = async () => false;
    expect(await person.release(person.first, false)).toMatchObject({ outcome: "declined" });
    person.session.confirm = () => new Promise((answer) => person.run.world.clock.after(HOUR / 2, () => answer(true)));
    expect(await person.release(person.first, false)).toMatchObject({ outcome: "refused" });
    expect(person.actions.map(({ result }) => result)).toEqual(["ABANDON"]);
  });

  it("refuses an instance in service", async () => {
    const person = await OnCall.start({ story: [] });
    expect(await person.release(person.first)).toMatchObject({ outcome: "refused" });
    expect(await person.finish()).toEqual([]);
  });
});

describe("replace", () => {
  it("has the group replace that one instance, after its replacement is Ready", async () => {
    const person = await OnCall.start({ story: [] });
    expect(await person.replace(person.first)).toMatchObject({ outcome: "replaced" });
    const [drain, launch, ...more] = await person.finish();
    expect([drain.instanceId, drain.result, launch.result, more]).toEqual([person.first, "CONTINUE", "CONTINUE", []]);
    expect(person.evictedAt[0]).toBeGreaterThan(launch.endedAt - SECOND);
    expect(person.session.stdout.text).toMatch(/STEP +POD.*waits for: the node of replacement/s);
  });

  it("refuses, as plan --strict does, where the function may not evict", async () => {
    const person = await OnCall.start({ story: [] });
    const { cluster, clock } = person.run.world;
    const role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/node-drainer";
    const strictPlan = () => clock.finish(planCommand(person.session, [person.first], { strict: true }));
    expect(await strictPlan()).toBe(0);
    const without = ({ rules }) => ({ rules: rules.filter(({ resources }) => !resources.includes("pods/eviction")) });
    await clock.finish(new Client(cluster, clock).change(role, without));
    const words = "the function may not create pods/eviction";
    expect([await strictPlan(), person.session.stdout.text]).toEqual([1, expect.stringContaining(words)]);
    expect(await person.replace(person.first)).toMatchObject({
      outcome: "refused",
      reason: expect.stringContaining(words),
    });
    expect(person.actions).toEqual([]);
  });

  it.each([false, true])(
    "refuses a drain that cannot finish, and forced, fails (retained: %s)",
    async (retainOnAbandon) => {
      const person = await OnCall.start({ groups: [{ size: 2, retainOnAbandon }], workloads: [stuck], story: [] });
      expect(await person.replace(person.first)).toMatchObject({ outcome: "refused" });
      expect(person.actions).toEqual([]);
      const { outcome, reason } = await person.replace(person.first, { force: true });
      expect([outcome, reason]).toEqual([
        "failed",
        expect.stringMatching(retainOnAbandon ? /retains/ : /ran out.*budget/),
      ]);
    },
  );
});

it("an invocation killed at any one of its calls loses no control", async () => {
  const play = async (crashes = []) => {
    const person = await OnCall.start({ workloads: [stuck], settings: { DRAIN_TIMEOUT: 120 }, crashes });
    await person.wait(10 * SECOND);
    await person.extend(person.first, MINUTE);
    await person.pause();
    happen(person, "budgets are lifted");
    await person.wait(200 * SECOND);
    expect([crashes, person.evictedAt, person.actions[0].result]).toEqual([crashes, [], undefined]);
    await person.resume();
    expect(await person.finish()).toMatchObject([{ result: "CONTINUE" }]);
    return person.run.lambda.calls;
  };
  const calls = await play();
  for (let call = 1; call <= calls; call++) await play([{ call, when: call % 2 ? "before" : "after" }]);
});
