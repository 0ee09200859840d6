import { describeTemplate, type Group, type Instance } from "../model/group.ts";
import type { Hook } from "../model/hook.ts";
import { isInService, isRetained, isWaiting, stateOf } from "../model/instance-state.ts";
import { isOn, type Machine } from "../model/machine.ts";
import { isReady, type NodeView } from "../model/node.ts";
import { storedWork } from "../model/work.ts";
import { marksOf } from "../state/marks.ts";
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

function noteOn({ instance, machine, hooks, unhealthy, wait }: Facts): string | null {
  if (isRetained(instance)) return "its drain was abandoned, and the group keeps it with the pods that are left";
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
    release: releaseOf(facts),
  };
}
