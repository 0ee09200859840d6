import { describeTemplate, type Group, type Instance } from "../aws/groups.ts";
import type { Hook } from "../aws/hooks.ts";
import { isOn, type Machine } from "../aws/machines.ts";
import { isReady, type NodeView } from "../kubernetes/nodes.ts";
import { marksOf } from "../state/marks.ts";
import { isWaiting } from "../worker/action.ts";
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

const DRAINS = ["terminate", "pool", "root-volume", "spot"];

export const isRetained = ({ state }: Instance): boolean => state.endsWith(":Retained");

/** Auto Scaling goes on calling it InService until its next health check. */
export const isGhost = ({ state }: Instance, machine: Machine | undefined): boolean =>
  state === "InService" && !!machine && !isOn(machine);

function stateOf({ instance, machine, unhealthy, wait }: Facts): InstanceStatus["state"] {
  const { state } = instance;
  if (isRetained(instance)) return "retained";
  if (isGhost(instance, machine)) return "terminating";
  if (DRAINS.includes(wait?.work ?? "")) return "draining";
  if (/Terminat|Detach/.test(state)) return "terminating";
  if (state.startsWith("Warmed:")) return "warm";
  if (state.endsWith("Standby")) return "standby";
  if (state.startsWith("Pending") || state.includes("RootVolume")) return "launching";
  return state === "InService" && instance.healthy && !unhealthy ? "in-service" : "unhealthy";
}

function noteOn({ instance, machine, hooks, unhealthy, wait }: Facts): string | null {
  if (isRetained(instance)) return "its drain was abandoned, and the group keeps it with the pods that are left";
  if (isGhost(instance, machine)) {
    const says = machine?.state === "unknown" ? "does not know it" : `says that it is ${machine?.state}`;
    return `EC2 ${says}: Auto Scaling replaces it after its next health check`;
  }
  if (hooks && isWaiting(instance) && !wait) return "it waits on a hook that is not ours";
  if (instance.state === "InService" && !instance.healthy) return unhealthy ?? "Auto Scaling calls it unhealthy";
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
    state: stateOf(facts),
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
