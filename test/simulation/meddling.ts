import { SECOND } from "../../src/base/clock.ts";
import type { LifecycleAction } from "../sandbox/aws/model.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import { withTaint } from "./happenings.ts";
import { PERSON, type World } from "./world.ts";

const toItsNode =
  (patch: (node) => object) =>
  (world: World, { instanceId }: LifecycleAction) => {
    const node = world.nodeOf(instanceId);
    if (node) world.patchNode(PERSON, node, patch(node));
  };
const cordon = toItsNode(() => ({ spec: { unschedulable: true } }));
const uncordon = toItsNode(() => ({ spec: { unschedulable: null } }));

const complete =
  (result: string) =>
  ({ aws }: World, { group, hook, token, event }: LifecycleAction) =>
    event &&
    aws.perform("autoscaling:CompleteLifecycleAction", {
      AutoScalingGroupName: group,
      LifecycleHookName: hook,
      LifecycleActionToken: token,
      LifecycleActionResult: result,
    });

/** What can be done to an instance in the middle of its drain or its launch. */
export const MEDDLING = {
  "person cordons": cordon,
  "person uncordons": uncordon,
  "person takes the cordon over": (world: World, action: LifecycleAction) => {
    uncordon(world, action);
    cordon(world, action);
  },
  "person taints": toItsNode((node) => ({
    spec: { taints: withTaint(node, "example.com/reserved", "PreferNoSchedule") },
  })),
  "person continues the hook": complete("CONTINUE"),
  "person abandons the hook": complete("ABANDON"),
  "person continues the hook and scales out": (world: World, action: LifecycleAction) => {
    complete("CONTINUE")(world, action);
    world.clock.after(world.chance.between(2 * SECOND, 30 * SECOND), () => world.aws.scaleOut(action.group));
  },
  "person deletes the Node": (world: World, { instanceId }: LifecycleAction) => {
    const node = world.nodeOf(instanceId);
    world.sabotaged.add(instanceId);
    if (node) world.cluster.registry.delete(KINDS.nodes, node);
  },
  "kubelet dies": (world: World, { instanceId }: LifecycleAction) => world.killKubelet(instanceId),
  "machine vanishes": ({ aws }: World, { instanceId }: LifecycleAction) =>
    aws.makeGhost(instanceId, "terminated", { noticed: true }),
  "Spot interruption": ({ aws }: World, { instanceId }: LifecycleAction) =>
    aws.machine(instanceId).spot && aws.interruptSpot(instanceId),
};

export function meddle(world: World) {
  const { meddling } = world.plan;
  const { aws, chance, clock } = world;
  aws.onAction((action) => {
    if (action.endedAt !== undefined) return;
    if (!action.hook.startsWith("node-drainer")) {
      // Another party's hook is answered by its owner.
      const afterMs = world.plan.otherHookMs ?? chance.between(SECOND, 100 * SECOND);
      clock.after(afterMs, () => action.endedAt ?? complete("CONTINUE")(world, action));
    } else if (meddling && !world.calm && chance.happens(meddling.chance)) {
      const kind = chance.pick(meddling.kinds);
      clock.after(meddling.afterMs ?? chance.between(0, chance.pick([1, 5, 60]) * SECOND), () => {
        if (action.endedAt !== undefined) return;
        world.note?.("story", `${kind}: ${action.instanceId}`);
        MEDDLING[kind](world, action);
      });
    }
  });
}
