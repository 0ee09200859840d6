import { expect, it } from "vitest";
import { MINUTE, SECOND } from "../../src/base/clock.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import { OnCall } from "./on-call.ts";
import type { Plan } from "./plan.ts";

const scaleIn = { at: 0, what: "scale in" } as const;
const web = { kind: "Deployment", replicas: 6, startMs: 40 * SECOND, budgets: [{ maxUnavailable: 1 }] } as const;
const stuck = { kind: "StatefulSet", replicas: 2, budgets: [{ maxUnavailable: 0 }] } as const;

const kindNamed = (name: string) => Object.values(KINDS).find(({ kind }) => kind === name);

/** Returns how long the drain took. */
async function drained(person: OnCall) {
  await person.wait(20 * MINUTE, () => person.said(/^Finished after/).length > 0);
  const [{ result, startedAt, endedAt }] = person.actions;
  expect(result).toBe("CONTINUE");
  return endedAt - startedAt;
}

const eventsOf = ({ run }: OnCall, reason: string) =>
  run.world.cluster.store.all(KINDS.events, (event) => event.reason === reason);
const subjectsOf = (events) =>
  events.map(({ metadata, regarding }) => `${metadata.namespace} ${regarding.kind}`).sort();

it("puts one Event on each workload that is moved, and names them in the record of the wait", async () => {
  const workloads = [web, { kind: "StatefulSet", replicas: 4 }, { kind: "Job", replicas: 2 }, { kind: "DaemonSet" }];
  const person = await OnCall.start({ workloads, settings: { DRAIN_TIMEOUT: 900 } } as Partial<Plan>);
  const { world } = person.run;
  const { name } = world.nodeOf(person.first).metadata;
  await drained(person);
  const events = eventsOf(person, "PodsMoved");
  expect(subjectsOf(events)).toEqual(["app-1 Deployment", "app-2 StatefulSet", "app-3 Job"]);
  for (const { regarding, note } of events) {
    const kind = kindNamed(regarding.kind);
    expect(regarding.uid).toBe(world.cluster.store.get(kind, regarding.name, regarding.namespace).metadata.uid);
    expect(note).toMatch(new RegExp(`node ${name},.*Cause: Auto Scaling is taking its instance out of group group-1`));
  }
  expect(person.said(/^Finished after/)[0].movedWorkloads.sort()).toEqual([
    "Deployment app-1/app-1",
    "Job app-3/app-3",
    "StatefulSet app-2/app-2",
  ]);
});

it.each([
  [/Spot instance/, { groups: [{ size: 2, spot: true }], story: [{ at: 0, what: "Spot interruption" }] }],
  [/instance refresh of group group-1/, { story: [{ at: 0, what: "refresh" }] }],
  [/warm pool/, { groups: [{ size: 2, warmPool: { state: "Stopped", reuse: true } }] }],
])("gives the cause %s", async (cause, parts) => {
  const person = await OnCall.start(parts as Partial<Plan>);
  await person.wait(10 * MINUTE, () => eventsOf(person, "PodsMoved").length > 0);
  expect(eventsOf(person, "PodsMoved")[0].note).toMatch(cause);
});

it.each([
  [/The machine goes at DEADLINE. Shortly before, its pods are deleted/, 300, {}],
  [/At DEADLINE the drain is abandoned, and the node is kept/, 300, { groups: [{ size: 2, retainOnAbandon: true }] }],
  [
    /goes into the warm pool, where its pods run on/,
    300,
    { groups: [{ size: 2, warmPool: { state: "Running", reuse: true } }] },
  ],
  [/The machine goes at DEADLINE/, 300, { groups: [{ size: 2, warmPool: { state: "Stopped", reuse: true } }] }],
  [/goes at DEADLINE/, 300, { groups: [{ size: 2, retainOnAbandon: true }], settings: { ON_DRAIN_TIMEOUT: "force" } }],
  [
    /goes at DEADLINE/,
    120,
    { groups: [{ size: 2, retainOnAbandon: true, spot: true }], story: [{ at: 0, what: "Spot interruption" }] },
  ],
])("tells a budget that holds a drain: %s (%#)", async (words, seconds, parts) => {
  const person = await OnCall.start({ workloads: [stuck], ...parts } as Partial<Plan>);
  const startedAt = person.now;
  await person.wait(MINUTE);
  const [{ regarding, note }, ...more] = eventsOf(person, "HoldsDrain");
  const [deadline] = /\d{4}-\S+Z/.exec(note);
  expect([note.replace(deadline, "DEADLINE"), more]).toEqual([expect.stringMatching(words), []]);
  expect((Date.parse(deadline) - startedAt) / SECOND).toBeCloseTo(seconds, -1);
  const budgets = person.run.world.cluster.store.all(kindNamed("PodDisruptionBudget"));
  expect(regarding).toMatchObject({ kind: "PodDisruptionBudget", uid: budgets[0].metadata.uid });
});

it("posts none twice, wherever an invocation dies, nor after the first has expired", async () => {
  const person = await OnCall.start({
    workloads: [web],
    story: [scaleIn],
    settings: { DRAIN_TIMEOUT: 900 },
  } as Partial<Plan>);
  const { world, lambda } = person.run;
  const posted = [];
  world.cluster.store.listen(
    KINDS.events,
    ({ type, object }) => type === "ADDED" && object.metadata.namespace === "app-1" && posted.push(object.reason),
  );
  const crash = () => {
    for (const invocation of [...lambda.running]) invocation.kill("by the test");
  };
  // Before the Lease says that it was posted.
  await person.wait(MINUTE, () => posted.length > 0);
  crash();
  await person.wait(2 * MINUTE, () => person.evictedAt.length > 1);
  await person.wait(20 * SECOND);
  for (const event of world.cluster.store.all(KINDS.events)) world.cluster.store.commit(KINDS.events, "DELETED", event);
  crash();
  await drained(person);
  expect([posted.sort(), person.evictedAt.length]).toEqual([["HoldsDrain", "PodsMoved"], 3]);
});

it.each([
  ["hang", (answer) => ({ ...answer(), delayMs: 60 * MINUTE })],
  ["find no namespace", () => ({ status: 404, body: { message: "no" } })],
])("evicts and completes no later where Events %s", async (_, trouble) => {
  const play = async (meddle) => {
    const workloads = Array(14).fill({ kind: "Deployment", replicas: 2 });
    const person = await OnCall.start({ workloads });
    const { cluster } = person.run.world;
    const serve = cluster.serve.bind(cluster);
    const isOurs = ({ path }) => /app-\d+\/events$/.test(path);
    cluster.serve = (request, user) => (isOurs(request) ? meddle(() => serve(request, user)) : serve(request, user));
    const lasted = await drained(person);
    return { lasted, onNode: eventsOf(person, "PodsMoved").filter(({ regarding }) => regarding.kind === "Node") };
  };
  const [usual, troubled] = [await play((answer) => answer()), await play(trouble)];
  expect(troubled.lasted).toBeLessThan(usual.lasted + SECOND);
  expect(troubled.onNode).toEqual([]);
});
