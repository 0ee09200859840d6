import type { Group } from "../aws/groups.ts";
import { isOn, type Machine } from "../aws/machines.ts";
import { iso, MINUTE, SECOND, sleep } from "../base/clock.ts";
import { unique } from "../base/collections.ts";
import type { NodeView } from "../kubernetes/nodes.ts";
import { editNode } from "../state/edit-node.ts";
import { interrupt, marksOf, setAvoid } from "../state/marks.ts";
import { tendGroups } from "../upkeep/tend.ts";
import { findNode } from "../worker/find-node.ts";
import { NodeTracker } from "../worker/node-tracker.ts";
import type { Answer, Runtime } from "../worker/runtime.ts";
import { SPOT_WARNING_MS } from "../worker/wait-times.ts";
import { work } from "../worker/worker.ts";
import { readOurGroup } from "./on-hook.ts";
import type { HealthEvent, SpotEvent } from "./parse.ts";

const REBALANCE_FRESH_MS = 30 * MINUTE;

/** These notices come for every instance of the account, and have no hook to prove them by: EC2 must bear them out. */
async function ourSpotInstance(
  rt: Runtime,
  { instanceId, time }: SpotEvent,
  freshMs: number,
): Promise<{ machine: Machine; group: Group } | string> {
  const age = rt.clock.now() - time;
  if (age >= freshMs || age < -MINUTE) return `the notice is dated ${iso(time)}, so it is not about now`;
  const machine = await rt.cloud.machines.one(instanceId);
  if (!isOn(machine)) return `EC2 says that the instance is ${machine.state}`;
  if (!machine.spot) return "EC2 says that it is not a Spot instance";
  const name = machine.group ?? (await rt.cloud.groups.members([instanceId]))[0]?.group;
  const group = name ? await readOurGroup(rt, name) : "the instance is in no Auto Scaling group";
  if (typeof group === "string") return group;
  return group.instances.some(({ id }) => id === instanceId) ? { machine, group } : "the instance has left its group";
}

function ignored(rt: Runtime, reason: string, instanceId?: string): Answer {
  rt.log.info(`Ignored: ${reason}`, { instanceId });
  return { outcome: "ignored", reason, instanceId };
}

/** A machine that is still starting may yet join, and take pods down with it. */
async function nodeThatJoins(rt: Runtime, machine: Machine, deadline: number): Promise<NodeView | undefined> {
  const { clock, settings } = rt;
  const until = Math.min(deadline, rt.endsAt, (machine.startedAt ?? clock.now()) + settings.readyTimeout);
  const watching = rt.scope.child();
  const tracker = new NodeTracker(rt, machine.id, watching);
  try {
    for (; clock.now() < until && !watching.closed; await watching.waitUntil(until)) {
      const node = await tracker.find(true);
      if (node) return node;
    }
    return undefined;
  } finally {
    watching.close();
  }
}

export async function onSpotWarning(rt: Runtime, event: SpotEvent): Promise<Answer> {
  const { instanceId } = event;
  const found = await ourSpotInstance(rt, event, SPOT_WARNING_MS);
  if (typeof found === "string") return ignored(rt, found, instanceId);
  const { machine, group } = found;
  const since = Math.min(event.time, rt.clock.now());
  const deadline = since + SPOT_WARNING_MS;

  // The deadline goes on the node, where a drain that is under way, or any that follows, finds it.
  while (!rt.settings.dryRun) {
    try {
      const node =
        (await findNode(rt.cluster.nodes, instanceId, machine)) ?? (await nodeThatJoins(rt, machine, deadline));
      if (!node) return ignored(rt, "the instance has no node", instanceId);
      await editNode(rt.cluster.nodes, node, interrupt(since, deadline));
      const note = `Spot interruption: the machine goes at ${iso(deadline)}`;
      rt.log.warn(note, { instanceId, group: group.name, node: node.name });
      rt.postEvent(node, { type: "Warning", reason: "SpotInterruption", note });
      break;
    } catch (error) {
      // No sweep could know of the warning, so this invocation must keep trying.
      if (rt.clock.now() >= Math.min(deadline, rt.endsAt)) throw error;
      await sleep(rt.clock, SECOND);
    }
  }
  return work(rt, { group, instanceId, eventTime: since, machine: Promise.resolve(machine) });
}

export async function onRebalance(rt: Runtime, event: SpotEvent): Promise<Answer> {
  const { instanceId } = event;
  const found = await ourSpotInstance(rt, event, REBALANCE_FRESH_MS);
  if (typeof found === "string") return ignored(rt, found, instanceId);
  const node = await findNode(rt.cluster.nodes, instanceId, found.machine);
  if (!node) return ignored(rt, "the instance has no node", instanceId);
  if (rt.settings.dryRun) return ignored(rt, `dry run: would have new pods avoid ${node.name}`, instanceId);

  const who = { instanceId, group: found.group.name, node: node.name };
  const reason = "EC2 recommends a rebalance, so new pods will prefer other nodes";
  if (!marksOf(node).avoid?.rebalance) {
    await editNode(rt.cluster.nodes, node, setAvoid({ rebalance: iso(event.time) }));
    rt.log.info(reason, who);
    rt.postEvent(node, { type: "Normal", reason: "RebalanceRecommended", note: reason });
  }
  if (rt.settings.onMaintenanceNotice === "replace") await tendGroups(rt, [found.group.name]);
  return { outcome: "reconciled", reason, ...who };
}

export async function onHealthEvent(rt: Runtime, { instanceIds }: HealthEvent): Promise<Answer> {
  const groups = await tendGroups(rt, unique((await rt.cloud.groups.members(instanceIds)).map(({ group }) => group)));
  if (groups.length === 0) return ignored(rt, "none of these instances is in a group of this cluster");
  return {
    outcome: "reconciled",
    reason: `the nodes of ${groups.join(", ")} are marked as EC2's schedule of maintenance has it`,
  };
}
