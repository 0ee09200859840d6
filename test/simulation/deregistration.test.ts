import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../src/base/clock.ts";
import { LAUNCH_HOOK } from "../sandbox/aws/model.ts";
import type { Plan } from "./plan.ts";
import { aRollOut } from "./roll-outs.ts";
import { stuck } from "./scenarios.ts";

const DELAY_MS = 5 * MINUTE;
const ingress = { kind: "Deployment", replicas: 2 } as const;

/** The first of two instances is terminated, and its group's own load balancer takes five minutes to let go of it. */
async function aScaleIn({ group, ...parts }: Partial<Plan> & { group?: object } = {}) {
  const groups = [{ size: 2, deregistrationSeconds: DELAY_MS / SECOND, ...group }];
  const rollOut = await aRollOut({ groups, workloads: [ingress], ...parts });
  const { aws, first, until } = rollOut;
  const records = [];
  const { lambda } = rollOut.run;
  const { onLog } = lambda;
  lambda.onLog = (line) => {
    onLog(line);
    if (line.record === "wait") records.push(line);
  };
  aws.scaleIn(first);
  const hook = () => aws.actionsOf(first)[0];
  return { ...rollOut, records, hook, ended: () => until(() => hook()?.endedAt) };
}

describe("an instance that its group's own load balancer is letting go of", () => {
  it.each([
    ["its event", {}],
    ["the sweep alone", { faults: { eventLost: 1 }, calmAfter: 10 * MINUTE }],
    ["short invocations", { invocationSeconds: 90 }],
  ])("is drained before its hook opens, which ends with %s", async (_, parts: Partial<Plan>) => {
    const { aws, run, first, running, records, hook, ended } = await aScaleIn({ calmAfter: 0, ...parts });
    await run.advance(90 * SECOND);
    expect([aws.stateOf(first), running("app-1", first), running("app-1").length]).toEqual(["Terminating", [], 2]);
    await ended();
    expect(hook().result).toBe("CONTINUE");
    expect(hook().endedAt - hook().startedAt).toBeLessThan(parts.faults ? 65 * SECOND : 5 * SECOND);
    expect((await run.finish()).violations).toEqual([]);
    expect(records).toMatchObject([{ work: "terminate", result: "CONTINUE", pods: { moved: 1, lost: 0 } }]);
  });

  it.each(["abandon", "force"])("has the whole timeout from its hook, and no more, under %s", async (policy) => {
    const { world, first, hook, ended } = await aScaleIn({
      workloads: [stuck],
      group: { retainOnAbandon: policy === "abandon" },
      settings: { DRAIN_TIMEOUT: 120, ON_DRAIN_TIMEOUT: policy },
    });
    await ended();
    const { signalledAt = hook().endedAt } = world.kubelets.runs.find(({ instanceId }) => instanceId === first);
    expect(signalledAt - hook().startedAt).toBeGreaterThan(55 * SECOND);
    expect(hook().endedAt - hook().startedAt).toBeLessThan(125 * SECOND);
    if (policy === "abandon") expect(hook().endedAt - hook().startedAt).toBeGreaterThan(118 * SECOND);
  });

  it.each([
    ["the group has no terminate hook of ours", { group: { hooks: [LAUNCH_HOOK] } }],
    ["it is on its way to the warm pool", { group: { warmPool: { state: "Running", reuse: true, maxPrepared: 2 } } }],
    ["this is a dry run", { settings: { DRY_RUN: "true" } }],
  ])("is left alone where %s", async (_, parts) => {
    const { run, world, first, records } = await aScaleIn(parts);
    await run.advance(DELAY_MS - 5 * SECOND);
    expect([run.violations, world.nodeOf(first).spec.unschedulable]).toEqual([[], undefined]);
    expect(records).toEqual([]);
  });
});

it("a refresh is stopped for the pods that were moved before the hook opened, and never got Ready", async () => {
  const groups = [{ size: 2, deregistrationSeconds: DELAY_MS / SECOND }];
  const { start, ending, record, versions } = await aRollOut({ groups, workloads: [ingress] });
  start({ MaxHealthyPercentage: 110 }, "breaks pods");
  expect(await ending()).toBe("Cancelled");
  expect(record().stoppedVersions).toMatchObject([{ template: { version: "2" }, blamed: true }]);
  expect(versions().sort()).toEqual([1, 2]);
});
