import type { Group } from "../aws/groups.ts";
import { HOUR } from "../base/clock.ts";
import type { LeaseView } from "../kubernetes/leases.ts";
import type { NodeView } from "../kubernetes/nodes.ts";
import { byInstance } from "../kubernetes/nodes.ts";
import { markOutdated } from "../rollout/stop.ts";
import type { GroupRecord } from "../state/group-record.ts";
import { changeGroupRecord, groupRecordOf } from "../state/group-record.ts";
import { readOurGroup } from "../triggers/on-hook.ts";
import type { Runtime } from "../worker/runtime.ts";
import { assessLiveness, type Unhealthy } from "./liveness.ts";
import { type Attempt, orFail } from "./marked-nodes.ts";
import { markNotices } from "./notices.ts";
import { replaceOne } from "./retire.ts";
import { cordonRunningPool } from "./running-pool.ts";

const KEEP_STOP_REASON_MS = 7 * 24 * HOUR;

export interface Surroundings {
  /** All the cluster's nodes, by instance. */
  nodes: Map<string, NodeView>;
  leases: LeaseView[];
  maintenance: Map<string, string> | undefined;
}

/** Looks after a group's nodes that no hook holds, and returns the instances that have been unhealthy for long. */
export async function tendGroup(
  rt: Runtime,
  group: Group,
  { nodes, leases, maintenance }: Surroundings,
  attempt: Attempt,
): Promise<Unhealthy[]> {
  const { settings } = rt;
  const record = leases
    .filter(({ kind }) => kind === "group")
    .map(groupRecordOf)
    .find((each) => each?.group === group.name);
  const what = `group ${group.name}`;
  const change: Attempt = settings.dryRun ? async () => undefined : attempt;
  await change(what, () => markOutdated(rt, group, nodes));
  await change(what, () => cordonRunningPool(rt, group, nodes));
  if (record) await change(what, () => followUp(rt, group, record));
  const noticed = await change(what, () => markNotices(rt, group, nodes, maintenance));
  const liveness = await attempt(what, () => assessLiveness(rt, group, nodes, record));
  if (!liveness) return [];

  const { unhealthy, notReady } = liveness;
  for (const { reason, node = null, ...who } of unhealthy) rt.log.warn(`Unhealthy: ${reason}`, { ...who, node });
  // A working node is given up ahead of time only while all the others work too.
  const aheadOfTime = settings.onMaintenanceNotice === "replace" && notReady === 0 ? noticed?.[0] : undefined;
  const candidate = (settings.replaceUnhealthyAfter ? unhealthy[0] : undefined) ?? aheadOfTime;
  if (candidate) await attempt(what, () => replaceOne(rt, group, candidate, liveness));
  return unhealthy;
}

/** As the sweep does it, for those of the named groups that are this cluster's. Returns their names. */
export async function tendGroups(rt: Runtime, names: readonly string[]): Promise<string[]> {
  const read = await Promise.all(names.map((name) => readOurGroup(rt, name)));
  const groups = read.filter((group) => typeof group !== "string");
  if (groups.length === 0) return [];
  const { cluster, cloud } = rt;
  const [nodes, leases, maintenance] = await Promise.all([
    cluster.nodes.all(),
    cluster.leases.all(),
    cloud.machines.scheduledMaintenance(),
  ]);
  const surroundings = { nodes: byInstance(nodes), leases, maintenance };
  for (const group of groups) await tendGroup(rt, group, surroundings, orFail);
  return groups.map(({ name }) => name);
}

/** Repeats a cancellation that did not go through, and forgets what no longer matters. */
async function followUp(rt: Runtime, group: Group, { stoppedRefresh, replacing }: GroupRecord): Promise<void> {
  const { cloud, cluster, clock } = rt;
  if (stoppedRefresh && (await cloud.refreshes.running(group.name)) === stoppedRefresh.id)
    await cloud.refreshes.cancel(group.name);
  const forgetStop = stoppedRefresh && clock.now() - Date.parse(stoppedRefresh.at) > KEEP_STOP_REASON_MS;
  const forgetReplacing = replacing && !group.instances.some(({ id }) => id === replacing.instanceId);
  if (!forgetStop && !forgetReplacing) return;
  await changeGroupRecord(cluster.leases, group.name, clock.now(), (record) => ({
    ...(forgetStop && record.stoppedRefresh?.id === stoppedRefresh.id && { stoppedRefresh: undefined }),
    ...(forgetReplacing && record.replacing?.instanceId === replacing.instanceId && { replacing: undefined }),
  }));
}
