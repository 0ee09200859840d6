import { iso, toTheSecond } from "../base/clock.ts";
import { describeTemplate, type Group, type Instance } from "../model/group.ts";
import type { Hook } from "../model/hook.ts";
import { isInService, isRetained, isWaiting, stateOf } from "../model/instance-state.ts";
import { isOn, type Machine } from "../model/machine.ts";
import { isReady, type NodeView } from "../model/node.ts";
import { storedWork } from "../model/work.ts";
import { type Controls, steeringOf } from "../state/controls.ts";
import { interruptionOf, marksOf } from "../state/marks.ts";
import type { InstanceStatus, WaitStatus } from "./answers.ts";
import { shell } from "./shell.ts";

/** What is missing could not be read. */
export interface Facts {
  group: Group;
  instance: Instance;
  machine?: Machine;
  nodes?: Map<string, NodeView>;
  /** Ours alone. */
  hooks?: Hook[];
  outdated?: boolean;
  unhealthy?: string;
  wait: WaitStatus | null;
  controls: Controls;
  now: number;
  /** See `InstanceStatus`. */
  heldBy: string[];
}

/** Auto Scaling goes on calling it InService until its next health check. */
export const isGhost = (instance: Instance, machine: Machine | undefined): boolean =>
  isInService(instance) && !!machine && !isOn(machine);

function shownState({ instance, machine, unhealthy, wait }: Facts): InstanceStatus["state"] {
  const { shown } = stateOf(instance);
  if (isGhost(instance, machine)) return "terminating";
  if (!isRetained(instance) && storedWork(wait?.work).task === "drain") return "draining";
  return isInService(instance) && (!instance.healthy || unhealthy) ? "unhealthy" : shown;
}

function noteOn({ instance, machine, nodes, hooks, unhealthy, wait, heldBy, now }: Facts): string | null {
  if (heldBy.length > 0) return `drained, held by another party's hook: ${heldBy.join(" or ")}`;
  if (isRetained(instance)) return "its drain was abandoned, and the group keeps it with the pods that are left";
  const node = nodes?.get(instance.id);
  const takenAt = node && interruptionOf(node, now);
  if (!wait && takenAt !== undefined && now < takenAt)
    return `Spot warning: EC2 takes it at ${toTheSecond(iso(takenAt))}`;
  if (isGhost(instance, machine)) {
    const says = machine?.state === "unknown" ? "does not know it" : `says that it is ${machine?.state}`;
    return `EC2 ${says}: Auto Scaling replaces it after its next health check`;
  }
  if (hooks && isWaiting(instance) && !wait) return "it waits on a hook that is not ours";
  if (isInService(instance) && !instance.healthy) return unhealthy ?? "Auto Scaling calls it unhealthy";
  return unhealthy ?? null;
}

function releaseOf({ group, instance, hooks }: Facts): InstanceStatus["release"] {
  if (!isRetained(instance)) return null;
  const skips = (hooks ?? [])
    .filter(({ on }) => on === "terminate")
    .map(
      ({ name }) =>
        shell`aws autoscaling complete-lifecycle-action --auto-scaling-group-name ${group.name} --lifecycle-hook-name ${name} --instance-id ${instance.id} --lifecycle-action-result CONTINUE`,
    );
  return {
    drainAgain: shell`aws autoscaling terminate-instance-in-auto-scaling-group --instance-id ${instance.id} --no-should-decrement-desired-capacity`,
    skipDrain: skips.join(" && ") || null,
  };
}

function controlsOn({ group, instance, wait, controls }: Facts): InstanceStatus["controls"] {
  const since = wait ? Date.parse(wait.since) : 0;
  const steered = { group: group.name, instanceId: instance.id, work: wait?.work ?? undefined, since, began: since };
  const { orders } = steeringOf(controls, steered);
  // A replacement is asked for before its wait begins.
  return controls.orders
    .filter((order) => (order.kind === "replace" ? order.instanceId === instance.id : orders.includes(order)))
    .filter(({ kind }) => wait || kind !== "extend")
    .map(({ kind, by, at, seconds = null }) => ({ kind, by, at, seconds }));
}

export function instanceStatus(facts: Facts): InstanceStatus {
  const { instance, machine, nodes, outdated, wait } = facts;
  const node = nodes?.get(instance.id);
  const readiness = isReady(node) ? "Ready" : "NotReady";
  const avoid = (node && marksOf(node).avoid) ?? {};
  return {
    instanceId: instance.id,
    state: shownState(facts),
    autoScalingState: instance.state,
    ec2State: machine?.state ?? null,
    node: node?.name ?? null,
    nodeState: node ? readiness : nodes ? "none" : null,
    cordoned: node?.cordoned ?? null,
    avoidedFor: Object.keys(avoid),
    template: describeTemplate(instance.template),
    outdated: outdated ?? null,
    protectedFromScaleIn: !!instance.protectedFromScaleIn,
    wait,
    note: noteOn(facts),
    controls: controlsOn(facts),
    ownSteps: node?.ownSteps ?? [],
    heldBy: facts.heldBy,
    release: releaseOf(facts),
  };
}
