import type { CloudReader } from "../model/cloud.ts";
import type { Group, Instance, Template } from "../model/group.ts";
import { beganUnder, isActive, isRollingOut, type Refresh } from "../model/refresh.ts";

export const isOfOneTemplate = (one: Template, other: Template): boolean =>
  one.id && other.id ? one.id === other.id : one.name === other.name;

const sameTemplate = (one: Template, other: Template): boolean =>
  isOfOneTemplate(one, other) && one.version === other.version;

export const isSameVersion = (one: Template, other: Template): boolean =>
  sameTemplate(one, other) && one.imageId === other.imageId;

/** Not known of a launch configuration, or of a version that has been deleted. */
export const imageOf = async (cloud: CloudReader, template: Template): Promise<string | undefined> =>
  template.imageId ?? (template.version && (await cloud.refreshes.version(template))?.image);

export const isSsmParameter = (image: string | undefined): boolean => !!image?.startsWith("resolve:ssm:");

/** What a group is to run. */
export class Aim {
  private constructor(
    /** With numbered versions. */
    readonly templates: readonly Template[],
    /** A new root volume brings a new image, whatever version the instance is still said to come from. */
    private readonly byImageAlone: boolean,
  ) {}

  /** What the refresh brings, or brought. */
  static async ofRefresh(cloud: CloudReader, group: Group, refresh: Refresh): Promise<Aim> {
    const templates = refresh.templates.length > 0 ? refresh.templates : group.templates;
    // A desired configuration may give the id alone.
    const named = templates.map((each) => ({
      ...each,
      name: each.name ?? group.templates.find(({ id }) => id === each.id)?.name,
    }));
    return new Aim(await numbered(cloud, named), refresh.inPlace);
  }

  /** What the group launches now, given its newest refresh. */
  static async of(cloud: CloudReader, group: Group, refresh: Refresh | undefined): Promise<Aim> {
    if (refresh && isRollingOut(refresh)) return Aim.ofRefresh(cloud, group, refresh);
    const unchanged = refresh?.templates.every((one) => group.templates.some((other) => sameTemplate(one, other)));
    const inPlace = !!refresh?.inPlace && (isActive(refresh) || !!unchanged);
    return new Aim(await numbered(cloud, group.templates), inPlace);
  }

  /** The template that would make such an instance. With none, the instance is outdated. */
  sourceOf({ template, type }: Instance): Template | undefined {
    return this.templates.find((wanted) => {
      const { imageId, instanceTypes } = wanted;
      if (imageId && imageId !== template.imageId) return false;
      if (instanceTypes && type && !instanceTypes.includes(type)) return false;
      return (imageId && this.byImageAlone) || sameTemplate(wanted, template);
    });
  }
}

const numbered = (cloud: CloudReader, templates: readonly Template[]): Promise<Template[]> =>
  Promise.all(templates.map((template) => cloud.refreshes.numbered(template)));

/** Those of `instances` that are as the refresh's way out makes them, and that it would therefore not replace. */
export async function broughtBy(
  cloud: CloudReader,
  aim: Aim,
  refresh: Refresh,
  instances: readonly Instance[],
): Promise<Instance[]> {
  const matching = instances.filter((instance) => aim.sourceOf(instance));
  if (refresh.skipMatching || refresh.inPlace) return matching;
  const machines = await cloud.machines.many(matching.map(({ id }) => id));
  const isNew = (startedAt?: number) => startedAt === undefined || beganUnder({ since: refresh.startedAt }, startedAt);
  return matching.filter(({ id }) => isNew(machines.get(id)?.startedAt));
}
