import type { Group } from "../aws/groups.ts";
import { iso, MINUTE } from "../base/clock.ts";
import { changeGroupRecord } from "../state/group-record.ts";
import { ourHooks } from "../worker/action.ts";
import type { Runtime } from "../worker/runtime.ts";
import type { Liveness, Unhealthy } from "./liveness.ts";

/** By then Auto Scaling shows an instance that we marked as unhealthy, unless the call was lost. */
const TAKES_EFFECT_MS = 2 * MINUTE;
const NEEDED_PROCESSES = ["Launch", "Terminate", "ReplaceUnhealthy"];

function whyNotNow(group: Group, { capacity, notReady }: Liveness): string | undefined {
  // So many at once point to a common cause, which new machines would share.
  if (notReady > Math.max(1, capacity / 5))
    return `${notReady} of the group's ${capacity} nodes are unhealthy, more than a fifth`;
  const suspended = group.suspendedProcesses.find((process) => NEEDED_PROCESSES.includes(process));
  if (suspended) return `the group's ${suspended} process is suspended`;
  const moving = group.instances.find(({ state, healthy }) =>
    state === "InService"
      ? !healthy
      : /^(Pending|Terminating|ReplacingRootVolume)/.test(state) && !state.endsWith("Retained"),
  );
  if (moving) return `one at a time: ${moving.id} is ${moving.state === "InService" ? "being replaced" : moving.state}`;
  return capacity < group.desiredCapacity && !group.weighted ? "the group is below its desired capacity" : undefined;
}

/** Has the group replace one instance, through the normal drain, if that is safe now. */
export async function replaceOne(rt: Runtime, group: Group, candidate: Unhealthy, liveness: Liveness): Promise<void> {
  const { instanceId, reason } = candidate;
  const now = rt.clock.now();
  const log = rt.log.with({ instanceId, group: group.name, node: candidate.node ?? null });
  const drains = async (): Promise<boolean> => (await ourHooks(rt, group.name)).some(({ on }) => on === "terminate");
  const obstacle =
    whyNotNow(group, liveness) ?? ((await drains()) ? undefined : "the group has no terminate hook of ours");
  if (obstacle) return log.info(`Not replaced yet: ${obstacle}`);
  if (rt.settings.dryRun) return log.info(`Dry run: would have the instance replaced: ${reason}`);

  // Overlapping sweeps may see different candidates; only the one that writes this acts.
  const claimed = await changeGroupRecord(rt.cluster.leases, group.name, now, ({ replacing }) => {
    const underWay =
      replacing &&
      now - Date.parse(replacing.at) < TAKES_EFFECT_MS &&
      group.instances.some(({ id, state }) => id === replacing.instanceId && state === "InService");
    return underWay ? undefined : { replacing: { instanceId, at: iso(now) } };
  });
  if (!claimed) return;
  await rt.cloud.groups.markUnhealthy(instanceId);
  log.warn(`Having Auto Scaling replace the instance: ${reason}`);
  rt.measure({ InstancesReplaced: 1 }, { instanceId, group: group.name });
}
