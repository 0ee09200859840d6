import { iso } from "../base/clock.ts";
import type { CloudReader } from "../model/cloud.ts";
import type { Group, Template } from "../model/group.ts";
import { beganUnder, isRollingOut, type Refresh, whyEnded } from "../model/refresh.ts";
import type { GroupRecord, StoppedVersion } from "../state/group-record.ts";
import { Aim, imageOf, isOfOneTemplate, isSameVersion } from "./outdated.ts";

const MAX_KEPT = 20;

/** Adds a stop of each of `templates`. One that blames nothing does not take the place of one that does. */
export function withStopOf(
  templates: readonly Template[],
  stop: Pick<StoppedVersion, "refresh" | "reason" | "at" | "blamed" | "kubelet">,
  known: readonly StoppedVersion[] = [],
): StoppedVersion[] | undefined {
  let stops = [...known];
  for (const { id, name, version, imageId } of templates) {
    const template = { id, name, version, imageId };
    const stays = (each: StoppedVersion) => !isSameVersion(each.template, template) || (each.blamed && !stop.blamed);
    stops = [...stops.filter(stays), { template, ...stop }];
  }
  return stops.length > 0 ? stops.slice(-MAX_KEPT) : undefined;
}

/** The group's stopped versions, brought up to date with what became of its newest refresh. */
export async function stoppedVersionsOf(
  cloud: CloudReader,
  group: Group,
  refresh: Refresh | undefined,
  { stoppedVersions: known, stoppedRefresh, windowRefresh, activeRefresh }: Partial<GroupRecord> = {},
): Promise<StoppedVersion[] | undefined> {
  if (!refresh || isRollingOut(refresh) || known?.some((each) => each.refresh === refresh.id)) return known;
  const stop = stoppedRefresh?.id === refresh.id ? stoppedRefresh : undefined;
  if (refresh.status === "Successful" && !stop) return known && withoutProved(cloud, group, refresh, known);
  const blamed = stop ? !!stop.blamed : refresh.blamesInstances;
  // The window tells its own interruptions from a stop.
  if (!blamed && windowRefresh?.id === refresh.id) return known;
  const at = stop?.at ?? iso(refresh.rollback?.startedAt ?? refresh.endedAt ?? refresh.startedAt);
  const tried = await triedBy(cloud, group, refresh);
  // Only of a refresh that has just ended does the group's own version tell what it was to bring.
  const untried = tried.length === 0 && !blamed && activeRefresh === refresh.id;
  const templates = untried ? (await Aim.ofRefresh(cloud, group, refresh)).templates : tried;
  return withStopOf(templates, { refresh: refresh.id, reason: stop?.reason ?? whyEnded(refresh), at, blamed }, known);
}

/** A success clears the versions that it brought, and their images. It says nothing of a version that came after it. */
async function withoutProved(cloud: CloudReader, group: Group, refresh: Refresh, known: StoppedVersion[]) {
  const aim = await Aim.ofRefresh(cloud, group, refresh);
  const proved = aim.templates.filter((each) => group.instances.some((instance) => aim.sourceOf(instance) === each));
  const left = known.filter(({ template }) => !proved.some((each) => isSameVersion(each, template)));
  if (left.length === 0) return undefined;
  const images = await Promise.all(proved.map((template) => imageOf(cloud, template)));
  return Promise.all(
    left.map(async (stop) =>
      stop.imageProved || !images.includes(await imageOf(cloud, stop.template)) ? stop : { ...stop, imageProved: true },
    ),
  );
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

/**
 * The stops, in any of the cluster's groups, that bear on rolling out `wanted` in place of `running`. Groups often have
 * a launch template each, and one new image in all of them: so that counts as the same version.
 */
export async function stopsAgainst(
  cloud: CloudReader,
  stops: readonly StoppedVersion[],
  { wanted, running }: Record<"wanted" | "running", readonly Template[]>,
): Promise<StoppedVersion[]> {
  const same = stops.filter(({ template }) => wanted.some((each) => isSameVersion(each, template)));
  const foreign = stops.filter(
    ({ template, imageProved }) => !imageProved && !wanted.some((each) => isOfOneTemplate(each, template)),
  );
  if (foreign.length === 0) return same;
  const imagesOf = (templates: readonly Template[]) => Promise.all(templates.map((each) => imageOf(cloud, each)));
  const old = await imagesOf(running);
  const brought = (await imagesOf(wanted)).filter((image) => image && !old.includes(image));
  const theirs = await imagesOf(foreign.map(({ template }) => template));
  return [...same, ...foreign.filter((_, index) => brought.includes(theirs[index]))];
}
