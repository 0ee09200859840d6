import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import type { Plan } from "./plan.ts";
import { Simulation } from "./run.ts";
import { aPlan, stuck } from "./scenarios.ts";

const start = (parts: Partial<Plan>) => Simulation.start(aPlan(parts));

const actionsOf = ({ world }: Simulation) =>
  world.aws.actions.map((action) => ({ ...action, lasted: action.endedAt - action.startedAt }));

async function finish(run: Simulation) {
  await run.finish();
  expect(run.violations).toEqual([]);
  return actionsOf(run);
}

/** The invariants know one set of timeouts, so they cannot judge groups that differ. Seeds with `byTag` are for them. */
async function lastFor(run: Simulation, ms: number) {
  await run.world.clock.run(ms);
  return actionsOf(run);
}

describe.each([
  ["events", {}],
  ["the sweep alone", { faults: { eventLost: 1 }, calmAfter: MINUTE }],
])("a group's tags, from %s", (_, parts) => {
  it("give each group its own deadline and verdict, and a bad tag never forces", async () => {
    const policies = [
      { "drain-timeout": "20 Minutes", "on-drain-timeout": "abandon" },
      { "drain-timeout": "3m" },
      { "on-drain-timeout": "abandonn" },
      {},
    ];
    const run = await start({
      groups: policies.map((policy) => ({ size: 1, policy })),
      workloads: [{ ...stuck, replicas: 8 }],
      settings: { DRAIN_TIMEOUT: 540, ON_DRAIN_TIMEOUT: "force" },
      story: [],
      ...parts,
    });
    for (const name of run.world.groups.keys()) run.world.aws.setDesired(name, 0);
    const actions = (await lastFor(run, 22 * MINUTE)).sort((one, other) => one.group.localeCompare(other.group));
    expect(actions.map(({ result }) => result)).toEqual(["ABANDON", "CONTINUE", "ABANDON", "CONTINUE"]);
    for (const [index, timeout] of [20 * MINUTE, 3 * MINUTE, 9 * MINUTE, 9 * MINUTE].entries()) {
      expect(actions[index].lasted).toBeGreaterThan(timeout / 2);
      expect(actions[index].lasted).toBeLessThan(timeout + 90 * SECOND);
    }
  });

  it("give a launch its own time", async () => {
    const run = await start({
      groups: [{ size: 1, policy: { "ready-timeout": "20m" } }],
      story: [],
      ...parts,
      calmAfter: MINUTE,
    });
    run.world.badImage = "never gets Ready";
    run.world.aws.scaleOut("group-1");
    const [launch] = await lastFor(run, 22 * MINUTE);
    expect(launch.result).toBe("ABANDON");
    expect(launch.lasted).toBeGreaterThan(19 * MINUTE);
  });
});

it("has the sweep call a node unhealthy by its group's ready-timeout", async () => {
  const groups = [{ size: 1, policy: { "ready-timeout": "1h" } }, { size: 1 }];
  const run = await start({ groups, workloads: [], story: [] });
  const unhealthy = new Set();
  run.lambda.onLog = ({ message, group }) => message?.startsWith("Unhealthy") && unhealthy.add(group);
  for (const id of run.world.kubeletOf.keys()) run.world.killKubelet(id);
  await run.advance(10 * MINUTE);
  expect([...unhealthy]).toEqual(["group-2"]);
});

describe("a group's limit on drains", () => {
  const limited = (limit: string) => ({ size: 4, policy: { "max-concurrent-drains": limit } });

  /** The most nodes that had a pod shutting down at one moment: in the first group, in the second, and in both. */
  async function mostAtOnce(parts: Partial<Plan>, limit?: number) {
    const run = await start({
      workloads: [{ kind: "Deployment", replicas: 18, stopMs: 20 * SECOND }],
      settings: { DRAIN_TIMEOUT: 3600, MAX_CONCURRENT_DRAINS: limit, KEEP_SERVING: "off" },
      story: [],
      ...parts,
      groups: [...parts.groups, { size: 1 }],
    });
    const { aws, cluster, kubeletOf } = run.world;
    const groupOf = new Map([...kubeletOf].map(([id, { options }]) => [options.name, aws.machine(id).group]));
    let most = [0, 0, 0];
    cluster.store.listen(KINDS.pods, () => {
      const going = cluster.store.all(KINDS.pods).filter(({ metadata }) => metadata.deletionTimestamp);
      const groups = [...new Set(going.map(({ spec }) => spec.nodeName))].map((node) => groupOf.get(node));
      most = [/1$/, /2$/, /[12]$/].map((name, at) => Math.max(most[at], groups.filter((it) => name.test(it)).length));
    });
    for (const name of ["group-1", "group-2"]) aws.setDesired(name, 0);
    const actions = await finish(run);
    expect(actions.map(({ result }) => result)).toEqual(Array(8).fill("CONTINUE"));
    expect(Math.max(...actions.map(({ lasted }) => lasted))).toBeLessThan(20 * MINUTE);
    return most;
  }

  it("holds without one for the cluster, and holds no other group back", async () => {
    expect(await mostAtOnce({ groups: [limited("1"), { size: 4 }] })).toEqual([1, 4, 5]);
  });

  it("leaves the cluster's other places to other groups", async () => {
    const [first, second, both] = await mostAtOnce({ groups: [limited("1"), { size: 4 }] }, 3);
    expect([first, second >= 2, both]).toEqual([1, true, 3]);
  });

  it("does not lift the cluster's", async () => {
    expect((await mostAtOnce({ groups: [limited("4"), limited("4")] }, 2))[2]).toBe(2);
  });

  it("holds through crashes", async () => {
    const crashes = [60, 90, 130, 170, 220, 260, 330].map((call) => ({ call, when: "after" as const }));
    const [first, second, both] = await mostAtOnce({ groups: [limited("1"), limited("2")], crashes }, 2);
    expect([first, second <= 2, both]).toEqual([1, true, 2]);
  });
});

describe("a group that retains instances, while the function is down", () => {
  it.each([
    ["ABANDON", "Terminating:Retained"],
    ["CONTINUE", undefined],
  ])("with a hook that defaults to %s ends as %s", async (defaultResult, state) => {
    const groups = [{ size: 1, retainOnAbandon: true, hooks: [{ ...TERMINATE_HOOK, defaultResult }] }];
    const { world } = await start({ groups, faults: { eventLost: 1 }, calmAfter: HOUR, firstSweepAt: 2 * HOUR });
    await world.clock.run(40 * MINUTE);
    expect(world.aws.stateOf([...world.kubeletOf.keys()][0])).toBe(state);
  });
});
