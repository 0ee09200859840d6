import { mapLimited, unique } from "../base/collections.ts";
import { quote } from "../base/text.ts";
import type { ClusterReader } from "../model/cluster.ts";
import { carriesClusterTag, type Group } from "../model/group.ts";
import { stateOf } from "../model/instance-state.ts";
import type { Machine } from "../model/machine.ts";
import { byInstance, type NodeView } from "../model/node.ts";
import type { PlanTarget } from "../model/plan.ts";
import { findNode, provenFor } from "../worker/find-node.ts";
import type { NotFound } from "./answers.ts";
import type { Gaps, Inspection } from "./inspection.ts";
import { findGroup, isNotFound, notFound } from "./not-found.ts";

/** One node to plan for. */
export interface Subject {
  instanceId?: string;
  machine?: Machine;
  /** Whatever its tags. */
  group?: Group;
  /** `null` if there is none; missing if the cluster could not be asked. */
  node?: NodeView | null;
}

type Nodes = ClusterReader["nodes"];

const CLUSTER = "The cluster";
const NODE_NAME = /^[a-z\d][a-z\d.-]*$/;

/** Each node once, however often and by whichever name it was asked for. */
export async function subjectsOf(
  inspection: Inspection,
  gaps: Gaps,
  target: PlanTarget,
): Promise<Subject[] | NotFound> {
  if (target.group !== undefined) return ofGroup(inspection, gaps, target.group);
  const { nodes } = inspection.cluster;
  let listing: Promise<NodeView[]> | undefined;
  const listedOnce: Nodes = { ...nodes, all: () => (listing ??= nodes.all()) };

  const names = unique([target.node ?? [], target.nodes ?? []].flat());
  const named = await mapLimited(names, 5, (name) => gaps.read(CLUSTER, nodeNamed(inspection, listedOnce, name)));
  const found: NodeView[] = [];
  for (const node of named) {
    if (node && isNotFound(node)) return node;
    if (node && !found.some(({ uid }) => uid === node.uid)) found.push(node);
  }

  const theirIds = found.flatMap(({ instanceId }) => instanceId ?? []);
  const ids = unique([target.instanceId ?? [], target.instanceIds ?? []].flat()).filter((id) => !theirIds.includes(id));
  const inAws = await readInstances(inspection, unique([...theirIds, ...ids]));
  const byId = await mapLimited(ids, 5, async (id): Promise<Subject> => {
    const lookUp = findNode(listedOnce, id, inAws.get(id)?.machine).then((node) => node ?? null);
    return { ...inAws.get(id), node: await gaps.read(CLUSTER, lookUp) };
  });
  const { clusterName } = inspection.settings;
  const stranger = byId.find(({ node, group }) => !node && !(group && carriesClusterTag(group.tags, clusterName)));
  if (stranger) return noSuchInstance(inspection, stranger.instanceId ?? "");
  const unread = named.filter((node) => !node).map((): Subject => ({}));
  return [...found.map((node) => ({ ...inAws.get(node.instanceId ?? ""), node })), ...unread, ...byId];
}

async function ofGroup(inspection: Inspection, gaps: Gaps, name: string): Promise<Subject[] | NotFound> {
  const group = await findGroup(inspection, name);
  if (isNotFound(group)) return group;
  const ids = group.instances.filter((each) => !stateOf(each).ended).map(({ id }) => id);
  const [machines, nodes] = await Promise.all([
    inspection.cloud.machines.many(ids),
    gaps.read(CLUSTER, inspection.cluster.nodes.all()),
  ]);
  const known = byInstance(nodes ?? []);
  const anonymous = nodes?.filter((node) => node.anonymous) ?? [];
  const byName = (id: string) => anonymous.flatMap((node) => provenFor(id, machines.get(id), node) ?? [])[0];
  return ids.map((id) => ({
    instanceId: id,
    machine: machines.get(id),
    group,
    node: nodes && (known.get(id) ?? byName(id) ?? null),
  }));
}

/** A name may leave out its domain. */
async function nodeNamed({ settings }: Inspection, nodes: Nodes, name: string): Promise<NodeView | NotFound> {
  // The API server would take ".." or "a/b" for another path.
  const exact = NODE_NAME.test(name) ? await nodes.named(name) : undefined;
  if (exact) return exact;
  const all = await nodes.all();
  const [short, another] = all.filter((each) => each.name.startsWith(`${name}.`));
  if (short && !another) return short;
  const names = all.map((each) => each.name);
  return notFound(`cluster ${settings.clusterName} has no node ${quote(name)}`, name, names);
}

async function noSuchInstance({ cloud, settings }: Inspection, id: string): Promise<NotFound> {
  const groups = await cloud.groups.ofCluster(settings.clusterName);
  const ids = groups.flatMap(({ instances }) => instances.map((each) => each.id));
  return notFound(`no group of cluster ${settings.clusterName} has an instance ${id}`, id, ids);
}

async function readInstances({ cloud }: Inspection, ids: readonly string[]): Promise<Map<string, Subject>> {
  const [machines, members] = await Promise.all([cloud.machines.many(ids), cloud.groups.members(ids)]);
  const groups = await mapLimited(unique(members.map(({ group }) => group)), 5, (name) => cloud.groups.named(name));
  const groupOf = (id: string) => {
    const member = members.find((each) => each.id === id);
    return member && groups.find((group) => group?.name === member.group);
  };
  return new Map(ids.map((id) => [id, { instanceId: id, machine: machines.get(id), group: groupOf(id) }]));
}
