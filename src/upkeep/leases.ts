import { mapLimited } from "../base/collections.ts";
import type { Group, Instance } from "../model/group.ts";
import { hooklessWorkFor, isWaiting, stateOf } from "../model/instance-state.ts";
import { isHeld, type LeaseView } from "../model/lease.ts";
import { isInterruption } from "../model/work.ts";
import { controlsIn } from "../state/controls.ts";
import { groupRecordOf } from "../state/group-record.ts";
import { workRecordOf } from "../state/work-record.ts";
import type { Runtime } from "../worker/runtime.ts";
import { recordUnattended } from "../worker/wait-record.ts";

export interface LeaseSurvey {
  /** Read before the groups; one that has changed since is left alone. */
  leases: LeaseView[];
  groups: Group[];
  /** Instances that wait, but on no hook of ours. */
  notOurs: ReadonlySet<string>;
}

/** It has no hook to show that it goes on, and whoever takes it up needs its figures. */
function isSpotDrain(lease: LeaseView, now: number): boolean {
  const record = workRecordOf(lease);
  return !!record && isInterruption(record.work) && now < Date.parse(record.deadline);
}

/** Deletes what crashed invocations and deleted groups have left behind. */
export async function removeStaleLeases(rt: Runtime, { leases, groups, notOurs }: LeaseSurvey): Promise<void> {
  const now = rt.clock.now();
  const recorded = new Map(leases.map((lease) => [lease.name, workRecordOf(lease)?.work]));
  const hasWork = (group: Group, instance: Instance): boolean =>
    isWaiting(instance) || !!hooklessWorkFor(group, instance, recorded.get(instance.id));
  const waiting = new Set(
    groups.flatMap((group) => group.instances.flatMap((each) => (hasWork(group, each) ? each.id : []))),
  );
  const locked = new Set(leases.filter((lease) => isHeld(lease, now)).map(({ name }) => name));
  const isOver = (instanceId = ""): boolean =>
    !locked.has(instanceId) && (!waiting.has(instanceId) || notOurs.has(instanceId));
  // One that comes back into service may be waiting for the very drain that needs its turn.
  const launching = new Set(
    groups.flatMap(({ instances }) => instances.flatMap((each) => (stateOf(each).launching ? each.id : []))),
  );
  const names = new Set(groups.map(({ name }) => name));
  const stale = leases.filter((lease) => {
    if (lease.kind === "instance") return isOver(lease.name) && !isSpotDrain(lease, now);
    if (lease.kind === "turn") return isOver(lease.holder) || launching.has(lease.holder ?? "");
    if (["cordon", "pace", "keeper"].includes(lease.kind)) return !isHeld(lease, now);
    return lease.kind === "group" && !names.has(groupRecordOf(lease)?.group ?? "");
  });
  const isRetained = (instanceId: string): boolean =>
    groups.some(({ instances }) => instances.some(({ id, state }) => id === instanceId && state.endsWith("Retained")));
  await mapLimited(stale, 10, async (lease) => {
    const removed = await rt.cluster.leases.remove(lease);
    if (removed && lease.kind === "instance")
      recordUnattended(rt.log, lease, { retained: isRetained(lease.name), controls: controlsIn(leases) });
  });
}
