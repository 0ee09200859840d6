import type { Cloud } from "../aws/cloud.ts";
import type { Group, Instance, Template } from "../aws/groups.ts";
import { isRollingBack, type Refresh } from "../aws/refreshes.ts";

const sameTemplate = (one: Template, other: Template): boolean =>
  (one.id && other.id ? one.id === other.id : one.name === other.name) && one.version === other.version;

const launchesType = ({ instanceTypes }: Template, type: string | undefined): boolean =>
  !instanceTypes || !type || instanceTypes.includes(type);

/** Tells whether none of `templates` would make such an instance. */
export async function outdatedTest(cloud: Cloud, templates: readonly Template[]): Promise<(one: Instance) => boolean> {
  const wanted = await Promise.all(templates.map((template) => cloud.refreshes.numbered(template)));
  return ({ template, type }) => !wanted.some((each) => sameTemplate(each, template) && launchesType(each, type));
}

async function differingFrom(cloud: Cloud, group: Group, templates: readonly Template[]): Promise<Instance[]> {
  return group.instances.filter(({ state }) => state === "InService").filter(await outdatedTest(cloud, templates));
}

/** The ids of the in-service instances that an active refresh will replace. */
export async function outdatedIn(cloud: Cloud, group: Group, refresh: Refresh): Promise<Set<string>> {
  const rollingBack = isRollingBack(refresh);
  const templates = rollingBack || refresh.templates.length === 0 ? group.templates : refresh.templates;
  const outdated = new Set((await differingFrom(cloud, group, templates)).map(({ id }) => id));
  if (rollingBack || refresh.skipMatching) return outdated;
  const matching = group.instances.filter(({ id, state }) => state === "InService" && !outdated.has(id));
  for (const { id, startedAt } of (await cloud.machines.many(matching.map(({ id }) => id))).values()) {
    // EC2 cuts its time to seconds, so an instance from the refresh's first second counts as new.
    if (startedAt !== undefined && startedAt + 1000 <= refresh.startedAt) outdated.add(id);
  }
  return outdated;
}
