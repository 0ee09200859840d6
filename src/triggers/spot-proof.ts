import { iso, MINUTE, SECOND, sleep, within } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { carriesClusterTag, type Group } from "../model/group.ts";
import { isOn, type Machine } from "../model/machine.ts";
import { SPOT_WARNING_MS } from "../model/work.ts";
import type { Observer } from "../worker/runtime.ts";
import { readOurGroup } from "./on-hook.ts";
import type { SpotEvent } from "./parse.ts";

// These notices come for every instance of the account, and have no hook to prove them by: EC2 must bear them out.

/** The instance, or why the notice is none of our business. */
type Proof = { machine: Machine; group: Group } | string;

const AUTO_SCALING_MS = 2 * SECOND;

export async function proveNotice(
  rt: Observer,
  event: SpotEvent,
  freshMs: number,
  groupOf = askAutoScaling,
): Promise<Proof> {
  const age = rt.clock.now() - event.time;
  if (age >= freshMs || age < -MINUTE) return `the notice is dated ${iso(event.time)}, so it is not about now`;
  const machine = await rt.cloud.machines.one(event.instanceId);
  if (!isOn(machine)) return `EC2 says that the instance is ${machine.state}`;
  if (event.reservation && !machine.reclaimable) return "EC2 says that it is in no interruptible Capacity Reservation";
  if (!event.reservation && !machine.spot) return "EC2 says that it is not a Spot instance";
  const group = await groupOf(rt, machine);
  return typeof group === "string" ? group : { machine, group };
}

/** No sweep could know of the warning, so this keeps asking for as long as the machine lives. */
export async function proveWarning(rt: Observer, event: SpotEvent): Promise<Proof> {
  for (;;) {
    try {
      return await proveNotice(rt, event, SPOT_WARNING_MS, askOrGoByTags);
    } catch (error) {
      if (rt.clock.now() + 3 * SECOND >= Math.min(event.time + SPOT_WARNING_MS, rt.endsAt)) throw error;
      rt.log.warn(`The warning is not borne out yet: ${messageOf(error)}`, { instanceId: event.instanceId });
      await sleep(rt.clock, 2 * SECOND);
    }
  }
}

async function askAutoScaling(rt: Observer, machine: Machine): Promise<Group | string> {
  const name = machine.group ?? (await rt.cloud.groups.members([machine.id]))[0]?.group;
  const group = name ? await readOurGroup(rt, name) : "the instance is in no Auto Scaling group";
  if (typeof group === "string") return group;
  return group.instances.some(({ id }) => id === machine.id) ? group : "the instance has left its group";
}

/** An instance carries its group's name for as long as it is a member, and the cluster's tag as a rule. */
async function askOrGoByTags(rt: Observer, machine: Machine): Promise<Group | string> {
  const { id, group: name, tags } = machine;
  const asking = askAutoScaling(rt, machine);
  if (!name || !tags || !carriesClusterTag(tags, rt.settings.clusterName)) return asking;
  let why = `Auto Scaling gave no answer within ${AUTO_SCALING_MS / SECOND} s`;
  try {
    const answer = await within(rt.clock, AUTO_SCALING_MS, asking);
    if (answer) return answer;
  } catch (error) {
    why = messageOf(error);
  }
  rt.log.warn(`Going by the instance's own tags: ${why}`, { instanceId: id, group: name });
  return {
    ...{ name, tags, desiredCapacity: 0, instances: [], templates: [], suspendedProcesses: [] },
    ...{ weighted: false, hasInstanceRequirements: false, hasLoadBalancers: false },
    ...{ retainsOnAbandon: false, rebalancesItself: false, createdAt: 0, deleting: false },
  };
}
