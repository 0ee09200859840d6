import { mapLimited } from "../base/collections.ts";
import type { CloudReader } from "../model/cloud.ts";
import type { Group, Instance, Template } from "../model/group.ts";
import { isInService } from "../model/instance-state.ts";
import { byInstance, type NodeView } from "../model/node.ts";
import { isRollingBack, isRollingOut, type Refresh } from "../model/refresh.ts";
import { editNode } from "../state/edit-node.ts";
import { marksOf, setAvoid } from "../state/marks.ts";
import type { Runtime } from "../worker/runtime.ts";

const sameTemplate = (one: Template, other: Template): boolean =>
  (one.id && other.id ? one.id === other.id : one.name === other.name) && one.version === other.version;

const launchesType = ({ instanceTypes }: Template, type: string | undefined): boolean =>
  !instanceTypes || !type || instanceTypes.includes(type);

/** Tells whether none of `templates` would make such an instance. */
export async function outdatedTest(
  cloud: CloudReader,
  templates: readonly Template[],
): Promise<(one: Instance) => boolean> {
  const wanted = await Promise.all(templates.map((template) => cloud.refreshes.numbered(template)));
  return ({ template, type }) => !wanted.some((each) => sameTemplate(each, template) && launchesType(each, type));
}

async function differingFrom(cloud: CloudReader, group: Group, templates: readonly Template[]): Promise<Instance[]> {
  return group.instances.filter(isInService).filter(await outdatedTest(cloud, templates));
}

/** The ids of the in-service instances that an active refresh will replace. */
async function outdatedIn(cloud: CloudReader, group: Group, refresh: Refresh): Promise<Set<string>> {
  const rollingBack = isRollingBack(refresh);
  const templates = rollingBack || refresh.templates.length === 0 ? group.templates : refresh.templates;
  const outdated = new Set((await differingFrom(cloud, group, templates)).map(({ id }) => id));
  if (rollingBack || refresh.skipMatching) return outdated;
  const matching = group.instances.filter((each) => isInService(each) && !outdated.has(each.id));
  for (const { id, startedAt } of (await cloud.machines.many(matching.map(({ id }) => id))).values()) {
    // EC2 cuts its time to seconds, so an instance from the refresh's first second counts as new.
    if (startedAt !== undefined && startedAt + 1000 <= refresh.startedAt) outdated.add(id);
  }
  return outdated;
}

/**
 * While a refresh runs, has the scheduler prefer the new nodes, so that pods move once; afterwards, takes that back.
 * `known` are all the cluster's nodes by instance, if the caller has read them.
 */
export async function markOutdated(
  rt: Pick<Runtime, "cloud" | "cluster" | "log">,
  group: Group,
  known?: Map<string, NodeView>,
): Promise<void> {
  const { cloud, cluster } = rt;
  const refresh = await cloud.refreshes.latest(group.name);
  const active = refresh && (isRollingOut(refresh) || isRollingBack(refresh)) ? refresh : undefined;
  const nodes = known ?? byInstance(await (active ? cluster.nodes.all() : cluster.nodes.marked()));
  const outdated = active ? await outdatedIn(cloud, group, active) : new Set<string>();
  await mapLimited(group.instances, 10, async (instance) => {
    const { id } = instance;
    const node = nodes.get(id);
    const wanted = outdated.has(id) ? active?.id : undefined;
    // A node that is leaving keeps its mark for as long as the refresh lasts.
    if (!node || marksOf(node).avoid?.refresh === wanted || (active && !isInService(instance))) return;
    await editNode(cluster.nodes, node, setAvoid({ refresh: wanted }));
    const message = wanted ? "Marked as outdated, so that new pods prefer other nodes" : "No longer marked as outdated";
    rt.log.info(message, { instanceId: id, group: group.name, node: node.name, refresh: refresh?.id });
  });
}
