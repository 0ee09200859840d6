import { describe, expect, it } from "vitest";
import { MINUTE } from "../../src/base/clock.ts";
import { HAPPENINGS } from "./happenings.ts";
import { aRollOut, GROUP } from "./roll-outs.ts";
import { stuck } from "./scenarios.ts";
import { PERSON } from "./world.ts";

const DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/** The first batch's drain is blocked, and the second batch's node waits at its gate. */
async function heldAtTheGate(beforeReady = (_world, _id) => {}) {
  const rollOut = await aRollOut({
    workloads: [{ ...stuck, replicas: 3 }],
    quirks: { refreshWaitsForTerminateHook: false },
  });
  const { aws, run, world, first, start, until } = rollOut;
  start();
  await until(() => aws.stateOf(first) === "Terminating:Wait");
  const { id } = await until(() => aws.instancesOf(GROUP, "Pending:Wait").find(({ id }) => world.nodeOf(id)));
  beforeReady(world, id);
  await run.advance(15 * MINUTE);
  expect(aws.stateOf(id)).toBe("Pending:Wait");
  return { ...rollOut, id, isProtected: (id: string) => world.nodeOf(id)?.metadata.annotations[DISABLED] === "true" };
}

describe("a refresh's new node", () => {
  it("is protected from cluster-autoscaler until its batch is over, and then not", async () => {
    const { aws, run, world, id, isProtected, until, ending, refresh, first } = await heldAtTheGate();
    expect([isProtected(id), isProtected(first)]).toEqual([true, false]);

    aws.group(GROUP).suspended.add("InstanceRefresh");
    HAPPENINGS["budgets are lifted"](world);
    await until(() => aws.stateOf(id) === "InService");
    await run.advance(2 * MINUTE);
    expect(isProtected(id), "while the instance that it replaces is still there").toBe(true);

    aws.perform("autoscaling:ResumeProcesses", { AutoScalingGroupName: GROUP });
    aws.group(GROUP).refreshes[0].preferences.BakeTime = 600;
    await until(() => !isProtected(id));
    expect(refresh().EndTime).toBeUndefined();
    expect(await ending()).toBe("Successful");
  });

  it("loses the protection when the refresh is cancelled", async () => {
    const { aws, id, isProtected, until } = await heldAtTheGate();
    aws.perform("autoscaling:CancelInstanceRefresh", { AutoScalingGroupName: GROUP });
    await until(() => !isProtected(id), 2 * MINUTE);
  });

  it("keeps the annotation if its owner has set it", async () => {
    const { world, id, isProtected, ending } = await heldAtTheGate((world, id) =>
      world.patchNode(PERSON, world.nodeOf(id), { metadata: { annotations: { [DISABLED]: "true" } } }),
    );
    HAPPENINGS["budgets are lifted"](world);
    expect([await ending(), isProtected(id)]).toEqual(["Successful", true]);
  });
});

it("a scale-out's node is not protected", async () => {
  const { aws, world, until } = await aRollOut();
  const { id } = aws.scaleOut(GROUP);
  await until(() => aws.stateOf(id) === "InService");
  expect(world.nodeOf(id).metadata.annotations).not.toHaveProperty([DISABLED]);
});

it("a node that takes pods gets no label from a refresh, which would make its group unlike the others", async () => {
  const { aws, world } = await heldAtTheGate();
  const schedulable = aws
    .instancesOf(GROUP)
    .map(({ id }) => world.nodeOf(id))
    .filter(({ spec }) => !spec.unschedulable);
  expect(schedulable.filter(({ spec }) => spec.taints?.length)).toHaveLength(2);
  expect(new Set(schedulable.map(({ metadata }) => Object.keys(metadata.labels).sort().join())).size).toBe(1);
});
