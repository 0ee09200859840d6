import { MINUTE } from "../base/clock.ts";
import type { Group, Instance } from "../model/group.ts";
import { stateOf } from "../model/instance-state.ts";
import type { NodeView } from "../model/node.ts";
import { isActive } from "../model/refresh.ts";
import { changeGroupRecord, type GroupRecord } from "../state/group-record.ts";
import { marksOf } from "../state/marks.ts";
import type { Runtime } from "../worker/runtime.ts";

// A call tells of one group's refresh. So a sweep asks where it sees a sign of one, and about a few more groups.

const QUIET_GROUPS_A_SWEEP = 5;

/** The names of the groups that this minute's sweep asks about even without a sign. */
export function inTurn(groups: readonly Group[], now: number): Set<string> {
  const rounds = Math.ceil(groups.length / QUIET_GROUPS_A_SWEEP);
  const round = Math.floor(now / MINUTE) % rounds;
  const names = groups.map(({ name }) => name).sort();
  return new Set(names.filter((_, place) => place % rounds === round));
}

/** Whether a refresh may be under way in the group, or may have left something to do. */
export function showsRefresh(group: Group, nodes: Map<string, NodeView>, record?: GroupRecord): boolean {
  const shows = (instance: Instance): boolean => {
    const node = nodes.get(instance.id);
    const marks = node?.marks ? marksOf(node) : undefined;
    return !!(stateOf(instance).moving || marks?.avoid?.refresh || marks?.protectedSince);
  };
  return !!record?.activeRefresh || group.instances.some(shows);
}

/**
 * A refresh that bakes, or has just ended, shows on no instance or node. So it is noted on the group's record, until a
 * sweep that was handed that `record` has seen it end.
 */
export async function noteRefresh(rt: Runtime, { name }: Group, record?: GroupRecord): Promise<void> {
  const refresh = await rt.cloud.refreshes.latest(name, Number.POSITIVE_INFINITY);
  const activeRefresh = refresh && isActive(refresh) ? refresh.id : undefined;
  if (activeRefresh === record?.activeRefresh) return;
  // One that has begun since keeps its note.
  await changeGroupRecord(rt.cluster.leases, name, rt.clock.now(), (now) =>
    activeRefresh || now.activeRefresh === record?.activeRefresh ? { activeRefresh } : undefined,
  );
}
