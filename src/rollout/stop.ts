import type { Group } from "../aws/groups.ts";
import { isRollingBack, isRollingOut } from "../aws/refreshes.ts";
import { iso } from "../base/clock.ts";
import { mapLimited } from "../base/collections.ts";
import { messageOf } from "../base/errors.ts";
import { clip } from "../base/text.ts";
import { byInstance, type NodeView } from "../kubernetes/nodes.ts";
import { editNode } from "../state/edit-node.ts";
import { changeGroupRecord } from "../state/group-record.ts";
import { marksOf, setAvoid } from "../state/marks.ts";
import type { Job } from "../worker/job.ts";
import type { Runtime } from "../worker/runtime.ts";
import { outdatedIn } from "./outdated.ts";

/**
 * While a refresh runs, has the scheduler prefer the new nodes, so that pods move once; afterwards, takes that back.
 * `known` are all the cluster's nodes by instance, if the caller has read them.
 */
export async function markOutdated(rt: Runtime, group: Group, known?: Map<string, NodeView>): Promise<void> {
  const { cloud, cluster } = rt;
  const refresh = await cloud.refreshes.latest(group.name);
  const active = refresh && (isRollingOut(refresh) || isRollingBack(refresh)) ? refresh : undefined;
  const nodes = known ?? byInstance(await (active ? cluster.nodes.all() : cluster.nodes.marked()));
  const outdated = active ? await outdatedIn(cloud, group, active) : new Set<string>();
  await mapLimited(group.instances, 10, async ({ id, state }) => {
    const node = nodes.get(id);
    const wanted = outdated.has(id) ? active?.id : undefined;
    // A node that is leaving keeps its mark for as long as the refresh lasts.
    if (!node || marksOf(node).avoid?.refresh === wanted || (active && state !== "InService")) return;
    await editNode(cluster.nodes, node, setAvoid({ refresh: wanted }));
    const message = wanted ? "Marked as outdated, so that new pods prefer other nodes" : "No longer marked as outdated";
    rt.log.info(message, { instanceId: id, group: group.name, node: node.name, refresh: refresh?.id });
  });
}

/** Cancels the group's refresh, if one runs, and puts the reason on record. Never throws. */
export async function stopRollOut({ rt, group, log, tracker, lock }: Job, why: string): Promise<void> {
  const { cloud, cluster, clock } = rt;
  const reason = clip(why, 1000);
  try {
    const id = await cloud.refreshes.running(group.name).catch(() => lock.noted.refresh);
    if (!id) return;
    // Recorded first, so that the sweep repeats the cancellation should it fail here.
    const stoppedRefresh = { id, reason, at: iso(clock.now()) };
    const first = await changeGroupRecord(cluster.leases, group.name, clock.now(), (record) =>
      record.stoppedRefresh?.id === id ? undefined : { stoppedRefresh },
    ).then(Boolean, () => undefined);
    const announce = (): void => {
      const note = `Stopped instance refresh ${id} of group ${group.name}: ${reason}`;
      log.error(note, { refresh: id });
      rt.measure({ RollOutsStopped: 1 }, { group: group.name });
      rt.postEvent(tracker.latest, { type: "Warning", reason: "RollOutStopped", note });
      rt.notify("A roll-out was stopped", note);
    };
    if (first) announce();
    if ((await cloud.refreshes.cancel(group.name)) && first === undefined) announce();
  } catch (error) {
    log.error(`Could not cancel the instance refresh: ${messageOf(error)}`);
  }
}
