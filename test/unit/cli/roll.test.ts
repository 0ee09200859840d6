import { describe, expect, it } from "vitest";
import { checkpointFor, describeBatch, parseBatch, surgePercent } from "../../../src/cli/roll/batch.ts";
import { addAlarm, parseCanary, parseSoak, parseVersion } from "../../../src/cli/roll/options.ts";
import { rollCommand } from "../../../src/cli/roll/roll.ts";
import { aCheck, anInstance, aPlan, aSession, aStatus, inTurn } from "./fakes.ts";

const refreshing = (status: string, fields = {}, outdated = status !== "Successful") =>
  aStatus({
    instances: [anInstance({ outdated })],
    refresh: {
      id: "r-1",
      status,
      active: status === "InProgress",
      percentComplete: 50,
      statusReason: null,
      stoppedBecause: null,
      ...fields,
    },
  });
const DONE = refreshing("Successful");
const V1 = "launch template workers version 1";
const V2 = "launch template workers version 2";

/** A group on `version` of a template that has three, of which those in `ssm` take their image from Systems Manager. */
const setupsOf = ({ version = "1", ssm = [], healthCheckSeconds = 0, ...fields } = {}) => {
  const templates = (version) => [{ id: "lt-1", name: "workers", version }];
  const withVersion = (to) => ({ configuration: { to }, templates: templates(to) });
  return {
    of: async () => ({ templates: templates(version), lightestWeight: 1, warmUpSeconds: 0, withVersion, ...fields }),
    async version(_, asked) {
      const number = asked.replace("$Latest", "3");
      return number <= 3 ? { number, ssmImage: ssm.includes(number) } : undefined;
    },
    healthCheckSeconds: async () => healthCheckSeconds,
  };
};
const finding = (level, check, group = "workers") => ({ level, check, group, message: check, fix: "mend it" });

async function roll(
  statuses,
  { names = ["workers"], findings = [], plan = aPlan(), session: fields = {}, setup = {}, ...options } = {},
) {
  const started = [];
  const session = aSession(
    { status: inTurn(...statuses), check: inTurn(aCheck(...findings)), plan: inTurn(plan) },
    {
      json: true,
      setups: setupsOf(setup),
      startRefresh: async (_, preferences, desired) => started.push({ ...preferences, ...desired }) && "r-1",
      ...fields,
    },
  );
  const usual = { all: false, batch: { instances: 1 }, force: false, yes: true, intervalMs: 2000 };
  const code = await session.clock.finish(rollCommand(session, names, { ...usual, ...options }));
  return { code, started, said: session.stderr.text, ...JSON.parse(session.stdout.text) };
}

describe("--batch", () => {
  it.each([
    ["1", 10, 0],
    ["2", 3, 66],
    [" 25 % ", 8, 25],
    ["50", 4, 100],
    ["3", 250, 1],
  ])("%j of %i instances is a surge of %i%%", (typed, desired, percent) => {
    expect(surgePercent(parseBatch(typed), { desired, lightestWeight: 1 })).toBe(percent);
  });

  it("never exceeds its number of instances, whatever they weigh and whichever way Auto Scaling rounds", () => {
    for (const lightestWeight of [1, 2, 8]) {
      for (let size = 1; size <= 150; size++) {
        for (let instances = 1; instances <= 12; instances++) {
          const desired = size * lightestWeight;
          const units = Math.ceil((desired * surgePercent({ instances }, { desired, lightestWeight })) / 100);
          expect(units / lightestWeight).toBeLessThanOrEqual(instances);
        }
      }
    }
  });

  it.each([
    [8, 32, 8, "4 instances at a time"],
    [2, 32, 8, "2 instances at a time"],
    [2, 3, 1, "1 or 2 instances at a time"],
  ])("%i of %i units, at %i each, is told as %s", (instances, desired, lightestWeight, words) => {
    expect(describeBatch({ instances }, { desired, lightestWeight })).toBe(words);
  });

  it.each(["0", "0%", "101%", "-1", "2.5", "1,000", "two", ""])("%j is refused", (typed) => {
    expect(() => parseBatch(typed)).toThrow(/like 3, or a percentage/);
  });
});

it("launches before it terminates, and skips the warm-up only behind the launch gate", async () => {
  const gated = await roll([aStatus(), DONE], { findings: [finding("ok", "launch-hook")], batch: { percent: 25 } });
  expect(gated.started).toEqual([
    { MinHealthyPercentage: 100, MaxHealthyPercentage: 125, SkipMatching: true, InstanceWarmup: 0 },
  ]);
  const ungated = await roll([aStatus(), DONE], { findings: [finding("warning", "launch-hook")], all: true });
  expect(ungated.started).toEqual([{ MinHealthyPercentage: 100, MaxHealthyPercentage: 100, SkipMatching: false }]);
});

describe("refuses, unless forced,", () => {
  const having = (fields) => aStatus({ instances: [anInstance(fields)] });
  const unknown = aPlan({ nodes: [{ ...anInstance(), verdict: "unknown", pods: [] }], errors: ["no route"] });

  it.each([
    ["an error of the cluster", aStatus(), { findings: [finding("error", "rbac", null)] }, /rbac/],
    ["a dry run", aStatus(), { findings: [finding("warning", "dry-run", null)] }, /dry-run/],
    ["a function that it cannot see", aStatus(), { findings: [finding("warning", "function", null)] }, /function/],
    ["a control plane", aStatus(), { findings: [finding("ok", "no-workers")] }, /kops rolling-update/],
    ["a plan that is not known", aStatus(), { plan: unknown }, /not known: no route/],
    ["a protected instance", having({ protectedFromScaleIn: true }), {}, /--no-protected-from-scale-in/],
    ["an instance on standby", having({ state: "standby" }), {}, /exit-standby/],
  ])("%s", async (_, status, options, words) => {
    const refused = await roll([status], options);
    expect(refused).toMatchObject({ code: 1, outcome: "refused", started: [], said: expect.stringMatching(words) });
    expect(await roll([status, DONE], { ...options, force: true })).toMatchObject({ code: 0, causes: refused.causes });
  });
});

describe("a version that has failed a roll-out", () => {
  const failedVersions = [{ template: V2, reason: "its nodes never joined", at: "2030-01-01T00:00:00.000Z" }];
  const on = (template) => aStatus({ templates: [template], failedVersions });

  it.each([{}, { force: true }, { all: true }])("is refused with its reason, with %j too", async (options) => {
    const said = expect.stringMatching(/version 2 failed a roll-out.*never joined.*--retry/s);
    expect(await roll([on(V2)], options)).toMatchObject({ code: 1, outcome: "refused", started: [], said });
    expect((await roll([on(V1)], { ...options, to: "2" })).outcome).toBe("refused");
  });

  it("is rolled with --retry, and stands in no other version's way", async () => {
    expect(await roll([on(V2), DONE], { retry: true })).toMatchObject({
      code: 0,
      said: expect.stringMatching(/never joined/),
    });
    expect((await roll([on(V1), DONE])).code).toBe(0);
  });

  it("is named where the group has nothing left to replace", async () => {
    const done = aStatus({ templates: [V2], failedVersions, instances: [anInstance({ outdated: false })] });
    expect((await roll([done])).said).toMatch(/up to date.*warning: .*version 2 failed a roll-out/s);
  });

  it("is not presumed from a blocked drain, which is only mentioned", async () => {
    const before = refreshing("Cancelled", { stoppedBecause: "the drain was abandoned" });
    const said = expect.stringContaining("the last roll-out was stopped: the drain was abandoned");
    expect(await roll([before, DONE])).toMatchObject({ code: 0, said });
  });
});

describe("a canary", () => {
  const group = (size) =>
    aStatus({ desiredCapacity: size, instances: Array.from({ length: size }, () => anInstance()) });

  it("is exactly as many instances as were asked for, in any group of up to a hundred", () => {
    for (let size = 1; size <= 100; size++) {
      for (let canaries = 1; canaries <= size; canaries++)
        expect(checkpointFor(canaries, size).instances).toBe(canaries);
    }
  });

  it.each([
    [
      10,
      { canary: 2 },
      { CheckpointPercentages: [11, 100], CheckpointDelay: 600 },
      "2 instances first, then a soak of 10m",
    ],
    [250, { soakMs: 90_000 }, { CheckpointPercentages: [1, 100], CheckpointDelay: 90 }, "3 instances first"],
    [1, { canary: 1 }, { BakeTime: 600 }, "1 instance first"],
  ])("of %i instances with %j is asked for as %j", async (size, options, preferences, words) => {
    const { started, said } = await roll([group(size), DONE], { ...options, alarms: ["errors"] });
    expect(started).toMatchObject([{ ...preferences, AlarmSpecification: { Alarms: ["errors"] } }]);
    expect(said).toContain(words);
  });

  it("is no more than were asked for where most are up to date, whether or not Auto Scaling counts those", async () => {
    const instances = Array.from({ length: 20 }, (_, index) => anInstance({ outdated: index < 4 }));
    const { started, said } = await roll([aStatus({ desiredCapacity: 20, instances }), DONE], { canary: 2 });
    const [percent] = started[0].CheckpointPercentages;
    expect([20, 4].map((counted) => Math.ceil((counted * percent) / 100))).toEqual([2, 1]);
    expect(said).toContain("up to 2 instances first");
  });

  it("is said to be soaking, and until when", async () => {
    const soaking = refreshing("InProgress", { soakingUntil: "2030-01-01T00:10:00.000Z" });
    expect((await roll([soaking, soaking, DONE])).said).toContain("soaking until about 2030-01-01T00:10:00Z");
  });
});

describe("--to", () => {
  const current = aStatus({ instances: [anInstance({ outdated: false, template: V1 })] });
  const rolled = { ...DONE, groups: [{ ...DONE.groups[0], templates: [V2] }] };

  it("rolls a group that is up to date, and asks for the rollback", async () => {
    const { code, started, said } = await roll([current, rolled], { to: "2", rollback: true });
    expect([code, started]).toMatchObject([0, [{ to: "2", AutoRollback: true, SkipMatching: true }]]);
    expect(said).toMatch(/1 of 1 instance to replace.*back to version 1/s);
  });

  it("fails if the refresh that it attached to aimed elsewhere", async () => {
    expect((await roll([refreshing("InProgress"), DONE], { to: "2" })).code).toBe(1);
  });

  it("names a version that does not exist, and a group that cannot take one", async () => {
    await expect(roll([current], { to: "9" })).rejects.toThrow(
      "launch template workers of group workers has no version 9",
    );
    const old = aStatus({ skipMatchingObstacle: "a launch configuration" });
    await expect(roll([old], { to: "2" })).rejects.toThrow(/which has a launch configuration/);
  });

  it.each([
    [
      "$Latest",
      { to: "2", setup: { version: "$Latest" } },
      /could not roll the group back: it is set to version \$Latest/,
    ],
    [
      "an image from Systems Manager",
      { to: "2", setup: { ssm: ["1"] } },
      /roll the group back: its image is a Systems/,
    ],
    ["a group that is set to the new version", {}, /already set to the version.*--to/s],
  ])("with --rollback is refused for %s, and if forced goes without", async (_, options, words) => {
    const given = { ...options, rollback: true };
    expect(await roll([aStatus()], given)).toMatchObject({ code: 1, started: [], said: expect.stringMatching(words) });
    expect((await roll([aStatus(), rolled], { ...given, force: true })).started[0]).not.toHaveProperty("AutoRollback");
  });

  it("says how to get rid of the new instances where the stop was no rollback", async () => {
    const cancelled = refreshing("Cancelled", { stoppedBecause: "ours", rollsBack: true });
    expect((await roll([current, cancelled], { to: "2" })).said).toMatch(
      /not rolled back.*\nnode-drainer roll workers\n/,
    );
  });
});

it.each([
  [{}, 330],
  [{ healthCheckSeconds: 600 }, 780],
  [{ warmUpSeconds: 900 }, 900],
])("covers an attached load balancer's health checks with the warm-up (%j)", async (fields, InstanceWarmup) => {
  const options = { findings: [finding("ok", "launch-hook")], setup: { attached: { targetGroups: [] }, ...fields } };
  expect((await roll([aStatus(), DONE], options)).started).toMatchObject([{ InstanceWarmup }]);
});

it("keeps the group's own warm-up, with a warning, if it may not read the group", async () => {
  const session = { setups: { of: inTurn(new Error("AccessDenied")) } };
  const { started, said } = await roll([aStatus(), DONE], { findings: [finding("ok", "launch-hook")], session });
  expect(started[0]).not.toHaveProperty("InstanceWarmup");
  expect(said).toContain("AccessDenied");
});

it("asks for --all where the image is a Systems Manager parameter", async () => {
  const setup = { ssm: ["1"] };
  expect(await roll([aStatus()], { setup })).toMatchObject({
    code: 1,
    said: expect.stringMatching(/Systems Manager.*Use --all/s),
  });
  expect((await roll([aStatus(), DONE], { setup, all: true })).code).toBe(0);
});

describe("several groups", () => {
  const named = (status, ...names) => ({ ...status, groups: names.map((name) => ({ ...status.groups[0], name })) });

  it("are all the cluster's workers with --all-groups, and --parallel starts the second before the first ends", async () => {
    const failed = named(refreshing("Failed"), "a", "b");
    const statuses = [named(aStatus(), "a", "masters", "b"), named(refreshing("InProgress"), "a", "b"), failed];
    const options = { allGroups: true, parallel: true, findings: [finding("ok", "no-workers", "masters")] };
    const { groups, started, said } = await roll(statuses, options);
    expect([groups.map(({ name, result }) => `${name} ${result}`), started.length]).toEqual([
      ["a failed", "b failed"],
      2,
    ]);
    expect(said).toMatch(/Left out.*masters.*Started.* of a.*Started.* of b.*b: refresh InProgress/s);
  });

  it.each([
    [{ canary: 2 }, "node-drainer roll a c --canary 2 --yes\n"],
    [{ all: true }, "node-drainer roll a && node-drainer roll c --all --yes\n"],
  ])("name those that nothing will start, and how to carry on (%j)", async (options, command) => {
    const statuses = [named(aStatus(), "a"), aStatus({ name: "b", instances: [] }), named(aStatus(), "c"), DONE];
    const session = {
      onInterrupt: (say) => Object.assign(session, { say }),
      startRefresh: async (name) => (name === "a" ? (session.say() ?? "r-1") : "r-1"),
    };
    const { said } = await roll(statuses, { names: ["a", "b", "c"], session, ...options });
    expect(said).toMatch(/refresh of a goes on.*nothing will start them: c\n/s);
    expect(said).toContain(command);
    expect(said).toContain("It goes on if you leave, but then these will not start: c\n");
  });
});

it("warns of the pods that will not fit and the workloads that go dark, on the nodes that go", async () => {
  const { instanceId, node } = anInstance();
  const pods = [{ namespace: "shop", name: "big", losses: [], fits: false, fitReason: "no node has 9 CPUs" }];
  const dark = (name, on) => ({
    kind: "Deployment",
    namespace: "shop",
    name,
    nodes: [on],
    reason: "it has one replica",
  });
  const plan = aPlan({
    nodes: [{ instanceId, node, pods }],
    darkWorkloads: [dark("api", node), dark("other", "current")],
  });
  expect((await roll([aStatus()], { plan, dryRun: true })).warnings.map(({ message }) => message)).toEqual([
    "Deployment shop/api would have no Ready pod: it has one replica",
    "shop/big will not fit: no node has 9 CPUs",
  ]);
});

it("with --dry-run stops after the preflight, without asking", async () => {
  const options = { dryRun: true, yes: false, findings: [finding("warning", "launch-hook")] };
  const warnings = [{ group: "workers", message: "launch-hook" }];
  expect(await roll([aStatus()], options)).toMatchObject({ code: 0, outcome: "previewed", started: [], warnings });
  expect(await roll([aStatus()], { dryRun: true, findings: [finding("error", "rbac")] })).toMatchObject({ code: 1 });
});

it("takes versions, soaks and alarms as people type them, and refuses the rest", () => {
  expect([" 7 ", "v7", "LATEST", "$Default"].map(parseVersion)).toEqual(["7", "7", "$Latest", "$Default"]);
  expect([parseSoak("1.5 min"), parseCanary(" 2 ")]).toEqual([90_000, 2]);
  expect(addAlarm("arn:aws:cloudwatch:eu-west-1:111122223333:alarm:5xx: api", ["5xx: api"])).toEqual(["5xx: api"]);
  for (const typed of ["", "0", "-1", "1.5"]) {
    for (const parse of [parseVersion, parseCanary, parseSoak]) expect(() => parse(typed)).toThrow(/^Give/);
  }
  expect(() => parseSoak("49h")).toThrow(/48h/);
  expect(() => addAlarm("one more", [..."0123456789"])).toThrow(/at most 10/);
});

it("asks for --all where Auto Scaling cannot skip matching instances", async () => {
  const status = aStatus({ skipMatchingObstacle: "a launch configuration" });
  expect(await roll([status])).toMatchObject({ code: 1, started: [], said: expect.stringContaining("Use --all") });
  expect(await roll([status, DONE], { all: true })).toMatchObject({ code: 0, started: [{ SkipMatching: false }] });
});

it("is not held up by another group's error, or by a pod on a node that stays", async () => {
  const pods = [{ name: "db", namespace: "shop", blocker: { kind: "never", reason: "no" }, losses: [] }];
  const plan = aPlan({ nodes: [{ instanceId: "i-current", verdict: "never", pods }] });
  const findings = [finding("error", "terminate-hook", "batch")];
  expect(await roll([aStatus(), DONE], { plan, findings })).toMatchObject({ code: 0, causes: [] });
});

it("starts nothing when the answer is no", async () => {
  const session = { confirm: async () => false };
  expect(await roll([aStatus()], { yes: false, session })).toMatchObject({ code: 1, outcome: "declined", started: [] });
});

it("attaches to a refresh that someone starts at the same moment", async () => {
  const { code, said } = await roll([aStatus(), DONE], { session: { startRefresh: async () => undefined } });
  expect([code, said]).toEqual([0, expect.stringContaining("Attached")]);
});

it("starts no further group after one has failed", async () => {
  const statuses = [aStatus(), aStatus({ name: "batch" }), refreshing("Failed", { statusReason: "No capacity." })];
  const { code, groups, started, said } = await roll(statuses, { names: ["workers", "batch"] });
  expect([code, started.length, said.match(/No capacity/g).length]).toEqual([1, 1, 1]);
  expect(groups).toMatchObject([
    { result: "failed", reason: "the refresh ended as Failed: No capacity." },
    { result: "not-started" },
  ]);
});

it.each([
  [
    "a reason that is recorded late",
    [refreshing("Cancelled"), refreshing("Cancelled", { stoppedBecause: "ours" })],
    /^ours$/,
  ],
  ["a failure in the last batch", [refreshing("Successful", { stoppedBecause: "ours" })], /^ours$/],
  ["a refresh that covered only a part", [refreshing("Successful", {}, true)], /1 instance still outdated/],
])("fails for %s", async (_, ending, reason) => {
  const { code, groups } = await roll([refreshing("InProgress"), ...ending]);
  expect([code, groups[0].reason]).toEqual([1, expect.stringMatching(reason)]);
});

it("outlasts a short outage, and after a long one says how to attach again to the same account", async () => {
  const [running, outage] = [refreshing("InProgress"), new Error("no route")];
  expect((await roll([running, outage, outage, outage, DONE])).code).toBe(0);

  const lost = await roll([running, outage], { session: { where: ["--profile", "prod", "--function", "drainer"] } });
  expect(lost).toMatchObject({ code: 3, outcome: "unknown" });
  expect(lost.said).toContain("node-drainer roll workers --profile prod --function drainer\n");
  expect(lost.said).toContain("--auto-scaling-group-name workers --profile prod\n");
});
