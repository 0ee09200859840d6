import { iso } from "../base/clock.ts";
import { unique } from "../base/collections.ts";
import type { CloudReader } from "../model/cloud.ts";
import { describeTemplate, type Group, type Template } from "../model/group.ts";
import { beganUnder, isRollingOut, type Refresh } from "../model/refresh.ts";
import type { FailedVersion, GroupRecord } from "../state/group-record.ts";
import { Aim } from "./outdated.ts";

const MAX_KEPT = 20;
/** Auto Scaling's reasons that speak against the instances, unlike a lack of capacity or a protected instance. */
const AWS_BLAMES = /alarm|health.?check|become healthy/i;
/** The first release stored its reason, but not whose fault that is. */
const FIRST_RELEASE_BLAMES = /^launches from .* keep failing|after its pods were moved$/;

export function withFailures(
  { failedVersions }: Partial<GroupRecord>,
  templates: ReadonlyArray<Template | string>,
  failure: Pick<FailedVersion, "refresh" | "reason" | "at">,
): FailedVersion[] | undefined {
  const names = unique(templates.map((each) => (typeof each === "string" ? each : describeTemplate(each))));
  if (names.length === 0) return failedVersions;
  const others = (failedVersions ?? []).filter(({ template }) => !names.includes(template));
  return [...others, ...names.map((template) => ({ template, ...failure }))].slice(-MAX_KEPT);
}

/** The group's record, brought up to date with what became of its newest refresh. */
export async function failedVersionsOf(
  cloud: CloudReader,
  group: Group,
  refresh: Refresh | undefined,
  record: Partial<GroupRecord> = {},
): Promise<FailedVersion[] | undefined> {
  const { failedVersions: known, stoppedRefresh, failedLaunches } = record;
  if (!refresh || isRollingOut(refresh) || known?.some((each) => each.refresh === refresh.id)) return known;
  const stop = stoppedRefresh?.id === refresh.id ? stoppedRefresh : undefined;
  if (refresh.status === "Successful" && !stop) {
    if (!known) return undefined;
    const aim = await Aim.ofRefresh(cloud, group, refresh);
    // A version that came after the refresh has not been proved by it.
    const proved = group.instances.flatMap((instance) => aim.sourceOf(instance) ?? []).map(describeTemplate);
    const left = known.filter(({ template }) => !proved.includes(template));
    return left.length > 0 ? left : undefined;
  }
  const reason = stop?.reason ?? refresh.rollback?.reason ?? refresh.statusReason ?? "";
  if (stop ? stop.blamed !== undefined || !FIRST_RELEASE_BLAMES.test(reason) : !AWS_BLAMES.test(reason)) return known;
  const at = stop?.at ?? iso(refresh.rollback?.startedAt ?? refresh.endedAt ?? refresh.startedAt);
  const named = failedLaunches && reason.includes(`${failedLaunches.template} keep`) && [failedLaunches.template];
  return withFailures(record, named || (await triedBy(cloud, group, refresh)), { refresh: refresh.id, reason, at });
}

/** The group's own template, or `$Latest`, may have moved on since. Then only the instances tell. */
async function triedBy(cloud: CloudReader, group: Group, refresh: Refresh): Promise<readonly Template[]> {
  const { templates, startedAt: since, endedAt = Number.POSITIVE_INFINITY, rollback } = refresh;
  if (templates.length > 0 && templates.every(({ version }) => !version?.startsWith("$")))
    return (await Aim.ofRefresh(cloud, group, refresh)).templates;
  const machines = await cloud.machines.many(group.instances.map(({ id }) => id));
  const during = (time = 0): boolean => beganUnder({ since }, time) && time < (rollback?.startedAt ?? endedAt);
  return group.instances.filter(({ id }) => during(machines.get(id)?.startedAt)).map(({ template }) => template);
}
