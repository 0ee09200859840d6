import { quote } from "../base/text.ts";
import { carriesClusterTag, type Group } from "../model/group.ts";
import { stateOf } from "../model/instance-state.ts";
import type { Machine } from "../model/machine.ts";
import { byInstance, type NodeView } from "../model/node.ts";
import type { PlanTarget } from "../model/plan.ts";
import { findNode } from "../worker/find-node.ts";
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

const CLUSTER = "The cluster";
const NODE_NAME = /^[a-z\d][a-z\d.-]*$/;

export function subjectsOf(inspection: Inspection, gaps: Gaps, target: PlanTarget): Promise<Subject[] | NotFound> {
  if (target.group !== undefined) return ofGroup(inspection, gaps, target.group);
  if (target.node !== undefined) return ofNode(inspection, gaps, target.node);
  return ofInstance(inspection, gaps, target.instanceId ?? "");
}

async function ofGroup(inspection: Inspection, gaps: Gaps, name: string): Promise<Subject[] | NotFound> {
  const group = await findGroup(inspection, name);
  if (isNotFound(group)) return group;
  const ids = group.instances.filter((each) => !stateOf(each).ended).map(({ id }) => id);
  const [machines, nodes] = await Promise.all([
    inspection.cloud.machines.many(ids),
    gaps.read(CLUSTER, inspection.cluster.nodes.all().then(byInstance)),
  ]);
  return ids.map((id) => ({
    instanceId: id,
    machine: machines.get(id),
    group,
    node: nodes && (nodes.get(id) ?? null),
  }));
}

/** A name may leave out its domain. */
async function ofNode(inspection: Inspection, gaps: Gaps, name: string): Promise<Subject[] | NotFound> {
  const { cluster, settings } = inspection;
  const lookUp = async (): Promise<NodeView | NotFound> => {
    // The API server would take ".." or "a/b" for another path.
    const exact = NODE_NAME.test(name) ? await cluster.nodes.named(name) : undefined;
    if (exact) return exact;
    const all = await cluster.nodes.all();
    const [short, another] = all.filter((each) => each.name.startsWith(`${name}.`));
    if (short && !another) return short;
    const names = all.map((each) => each.name);
    return notFound(`cluster ${settings.clusterName} has no node ${quote(name)}`, name, names);
  };
  const node = await gaps.read(CLUSTER, lookUp());
  if (!node) return [{}];
  if (isNotFound(node)) return node;
  return [{ ...(node.instanceId && (await inAws(inspection, node.instanceId))), node }];
}

async function ofInstance(inspection: Inspection, gaps: Gaps, id: string): Promise<Subject[] | NotFound> {
  const { cloud, cluster, settings } = inspection;
  const subject = await inAws(inspection, id);
  const lookUp = findNode(cluster.nodes, id, subject.machine).then((found) => found ?? null);
  const node = await gaps.read(CLUSTER, lookUp);
  if (node || (subject.group && carriesClusterTag(subject.group.tags, settings.clusterName))) {
    return [{ ...subject, node }];
  }
  const ids = (await cloud.groups.ofCluster(settings.clusterName)).flatMap(({ instances }) =>
    instances.map((each) => each.id),
  );
  return notFound(`no group of cluster ${settings.clusterName} has an instance ${id}`, id, ids);
}

async function inAws({ cloud }: Inspection, instanceId: string): Promise<Subject> {
  const [machine, [member]] = await Promise.all([cloud.machines.one(instanceId), cloud.groups.members([instanceId])]);
  return { instanceId, machine, group: member && (await cloud.groups.named(member.group)) };
}
