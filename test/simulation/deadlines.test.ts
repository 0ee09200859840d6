import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import { HAPPENINGS } from "./happenings.ts";
import { OnCall } from "./on-call.ts";
import { CLUSTER } from "./plan.ts";
import { stuck } from "./scenarios.ts";
import { PERSON } from "./world.ts";

/** A pod that its budget holds is deleted its 30 s of grace before the deadline, and the hook ends once it has stopped. */
const about = (minutes: number, slack = 1.5) =>
  expect.toSatisfy((ms: number) => Math.abs(ms - minutes * MINUTE) <= slack * MINUTE, `${minutes} minutes`);
const away = ({ run }: OnCall, forMs: number, how = "refused") =>
  HAPPENINGS["cluster is away"](run.world, { how, forMs });

/** A drain that a budget has blocked for a minute, of the five that it has. */
async function blocked(parts = {}) {
  const person = await OnCall.start({ workloads: [stuck], ...parts });
  await person.wait(MINUTE);
  return person;
}

/** The invariants know neither of tags nor of a deleted cluster, so these tests go by the hook alone. */
async function ending({ run, actions }: OnCall) {
  const [action] = actions;
  await run.world.clock.run(3 * HOUR, () => action.endedAt !== undefined);
  return { result: action.result, endedBy: action.endedBy, lasted: action.endedAt - action.startedAt };
}

describe("an outage of the cluster", () => {
  it.each(["refused", "silent", "503", "401"])("(%s) that begins at once does not undo an extension", async (how) => {
    const person = await blocked();
    await person.extend(person.first, 30 * MINUTE);
    away(person, 12 * MINUTE, how);
    expect(await ending(person)).toEqual({ result: "ABANDON", endedBy: "call", lasted: about(35, 0.6) });
  });

  it("does not undo a pause", async () => {
    const person = await blocked();
    await person.pause();
    away(person, 12 * MINUTE);
    await person.wait(20 * MINUTE);
    HAPPENINGS["budgets are lifted"](person.run.world);
    await person.resume();
    expect(await ending(person)).toMatchObject({ result: "CONTINUE" });
  });

  // The cluster comes back at each moment between two sweeps.
  const endings = ["refused", "silent"].flatMap((how) => [0, 2, 6, 10, 15, 30, 55].map((offset) => ({ how, offset })));
  it.each(endings)(
    "($how) leaves pods time to stop when it ends past the deadline, $offset s in",
    async ({ how, offset }) => {
      const workloads = [{ kind: "Deployment", replicas: 4, stopMs: 20 * SECOND }] as const;
      const person = await OnCall.start({ workloads: [...workloads], story: [], firstSweepAt: SECOND });
      away(person, 11 * MINUTE + offset * SECOND, how);
      person.run.world.aws.scaleIn(person.first);
      expect(await person.finish()).toMatchObject([{ result: "CONTINUE", lasted: about(12.5) }]);
    },
  );

  it("holds the hook up to its own limit, and no longer", async () => {
    const person = await blocked({ groups: [{ size: 2, hooks: [{ ...TERMINATE_HOOK, heartbeatSeconds: 30 }] }] });
    away(person, 2 * HOUR);
    expect(await ending(person)).toEqual({ result: "ABANDON", endedBy: "call", lasted: about(48, 0.6) });
  });

  it("is ended by release", async () => {
    const person = await blocked();
    away(person, 2 * HOUR);
    await person.wait(10 * MINUTE);
    expect(await person.release(person.first)).toMatchObject({ outcome: "released" });
    expect(await ending(person)).toMatchObject({ result: "CONTINUE", lasted: about(11) });
  });

  it.each([
    ["EKS is deleting it", (aws) => aws.putCluster({ name: CLUSTER, endpoint: "", caPem: "", status: "DELETING" })],
    ["EKS has deleted it", (aws) => aws.account.clusters.clear()],
    [
      "its control plane is scaled to zero",
      (aws) =>
        aws.addGroup({ name: "masters", tags: { KubernetesCluster: CLUSTER, "k8s.io/role/control-plane": "1" } }),
    ],
  ])("is not waited out once %s", async (_, remove) => {
    const person = await blocked();
    away(person, 2 * HOUR);
    await person.wait(9 * MINUTE);
    remove(person.run.world.aws);
    expect(await ending(person)).toEqual({ result: "ABANDON", endedBy: "call", lasted: about(10.5) });
  });
});

describe("a drain of 40 minutes by its group's tag, whose tag is changed after 10", () => {
  async function retagged(tags: object) {
    const person = await blocked({ groups: [{ size: 2, policy: { "drain-timeout": "40m" } }], invocationSeconds: 300 });
    const { aws, clock } = person.run.world;
    await clock.run(9 * MINUTE);
    delete aws.group("group-1").tags["node-drainer:drain-timeout"];
    Object.assign(aws.group("group-1").tags, tags);
    return person;
  }

  it.each([
    [40, { "node-drainer:drain-timeout": "40 mins or so" }],
    [40, { "node-drainer:drian-timeout": "40m" }],
    [40, { "node-drainer:timeout": "40m" }],
    [40, { "node-drainer:drain-timeout": "40m", "node-drainer:DrainTimeout": "45m" }],
    [25, { "node-drainer:drain-timeout": "25m" }],
    [50, { "node-drainer:drain-timeout": "50m", "node-drainer:keep-serving": "always" }],
  ])("lasts %i minutes with %j", async (minutes, tags) => {
    expect(await ending(await retagged(tags))).toMatchObject({ result: "ABANDON", lasted: about(minutes, 0.6) });
  });

  it("still gains by a pause and an extension while the tag is bad", async () => {
    const person = await retagged({ "node-drainer:drain-timeout": "4o minutes" });
    person.wait = async (ms, until) => void (await person.run.world.clock.run(ms, until));
    await person.pause();
    await person.wait(10 * MINUTE);
    await person.resume();
    await person.extend(person.first, 5 * MINUTE);
    expect(await ending(person)).toMatchObject({ result: "ABANDON", lasted: about(55, 0.6) });
  });
});

describe("a pod that was deleted past its budget", () => {
  it("fails the drain though a person evicts it afterwards, and another invocation takes over", async () => {
    const workloads = [{ ...stuck, kind: "StatefulSet", graceSeconds: 120, stopMs: 100 * SECOND }];
    const person = await blocked({ workloads, invocationSeconds: 90 });
    const { cluster } = person.run.world;
    const deleted = () => cluster.store.all(KINDS.pods).find(({ metadata }) => metadata.deletionTimestamp);
    await person.wait(5 * MINUTE, () => !!deleted());
    const { name, namespace } = deleted().metadata;
    const path = `/api/v1/namespaces/${namespace}/pods/${name}/eviction`;
    expect(cluster.serve({ method: "POST", path, body: { metadata: { name } } }, PERSON).status).toBe(201);
    expect(await ending(person)).toMatchObject({ result: "ABANDON" });
  });
});
