import { MINUTE, SECOND } from "../base/clock.ts";
import type { Log } from "../base/log.ts";
import { reportRestored } from "../drain/restored-report.ts";
import type { Group, Instance } from "../model/group.ts";
import { isInService, isRetained, stateOf } from "../model/instance-state.ts";
import { isGone, isOn, type Machine } from "../model/machine.ts";
import { byInstance, isReady, isSilent, type NodeView } from "../model/node.ts";
import { isHookless, SPOT_WARNING_MS } from "../model/work.ts";
import { editNode } from "../state/edit-node.ts";
import {
  declareOutOfService,
  FALSE_ALARM_MS,
  interruptionOf,
  isDrained,
  isScaledDown,
  marksOf,
  restore,
  scaledDownAt,
  setAvoid,
  setProtected,
} from "../state/marks.ts";
import { ourHooks } from "../worker/action.ts";
import type { Runtime } from "../worker/runtime.ts";

/** Kubernetes acts on the out-of-service taint in a pass that runs every 20 s, once Ready has lapsed after 50 s. */
const VOLUME_RELEASE_MS = 90 * SECOND;

export interface MarkedNode {
  node: NodeView;
  machine: Machine;
  /** Missing if no group has the instance. */
  instance?: Instance & { group: string };
  /** An invocation holds the instance's lock. */
  busy: boolean;
}

const drainOf = (node: NodeView): string => JSON.stringify(marksOf(node).leaving ?? node.cordonedAt ?? null);

/** Settles a node that we drained: removes it once its machine is gone, and restores it if it is staying after all. */
export async function settleDrained(rt: Runtime, { node, machine, instance, busy }: MarkedNode): Promise<void> {
  const { nodes } = rt.cluster;
  const { leaving } = marksOf(node);
  if (!isDrained(node)) return;
  const log = rt.log.with({ instanceId: machine.id, group: instance?.group ?? machine.group ?? null, node: node.name });
  const pooled = instance && stateOf(instance).pooled;

  // A detached instance loses its group's tag. One that keeps it has been terminated, and EC2 is behind.
  const staying = instance ? stateOf(instance).staying : !machine.group;

  // EC2 can be slow to know an instance, so "unknown" counts only once Auto Scaling is done with it too.
  const isOver = !instance || (isRetained(instance) && isSilent(node));
  if (machine.state === "terminated" || (isGone(machine) && isOver)) {
    const adopted = isReady(node) && node.bootId !== leaving?.bootId;
    if (node.attachedVolumes > 0 && !adopted) await freeVolumes(rt, log, node, true);
    if (await remove(rt, node)) log.info("Removed the Node: its machine is gone");
  } else if (machine.state === "stopped" && pooled === "stopped") {
    const onNode = node.attachedVolumes > 0 && !marksOf(node).outOfService ? await rt.cluster.pods.on(node.name) : [];
    if (onNode.some((pod) => pod.graceEndsAt && pod.claims.length > 0)) await freeVolumes(rt, log, node, false);
  } else if (isOn(machine) && !busy && staying) {
    if (interruptionOf(node, rt.clock.now()) !== undefined) return;
    // A bare cordon does not say whether it is for a warning.
    const warnedUntil = (node.cordonedAt ?? 0) + SPOT_WARNING_MS + FALSE_ALARM_MS;
    if (!leaving && machine.spot && rt.clock.now() < warnedUntil) return;
    // What the autoscaler has put on since then is for a new scale-down.
    const undo = restore(!leaving || isHookless(leaving.work) ? 0 : Date.parse(leaving.since) + MINUTE);
    // Marks that have changed since they were read belong to a drain that began after Auto Scaling was asked.
    const restored = await editNode(nodes, node, (seen) => (drainOf(seen) === drainOf(node) ? undo(seen) : undefined));
    if (restored && !isDrained(restored)) reportRestored({ ...rt, log }, node, restored);
  }
}

/** An instance can pass through the pool with no drain, and return with what cluster-autoscaler put on before it stopped. */
export async function undoPastScaleDowns(rt: Runtime, groups: Group[], nodes: readonly NodeView[]): Promise<void> {
  const tainted = byInstance(nodes.filter((node) => scaledDownAt(node) && !isDrained(node)));
  const serving = groups.flatMap(({ name, warmPool, instances }) =>
    instances.filter((each) => warmPool && isInService(each) && tainted.has(each.id)).map(({ id }) => ({ id, name })),
  );
  const machines = await rt.cloud.machines.many(serving.map(({ id }) => id));
  for (const { id, name } of serving) {
    const [node, startedAt = 0] = [tainted.get(id), machines.get(id)?.startedAt];
    if (!node || startedAt <= scaledDownAt(node) || (await ourHooks(rt, name)).length === 0) continue;
    const undo = restore(scaledDownAt(node));
    const restored = await editNode(rt.cluster.nodes, node, (seen) => (isDrained(seen) ? undefined : undo(seen)));
    const log = rt.log.with({ instanceId: id, group: name, node: node.name });
    if (restored && !isScaledDown(restored)) reportRestored({ ...rt, log }, node, restored);
  }
}

/** No refresh or notice concerns a node whose instance has left the cluster's groups. */
export async function unmarkStray(rt: Runtime, node: NodeView): Promise<void> {
  const { nodes } = rt.cluster;
  const left = await editNode(
    nodes,
    node,
    setAvoid({ refresh: undefined, rebalance: undefined, maintenance: undefined }),
  );
  if (left) await editNode(nodes, left, setProtected(undefined));
}

/** Controllers go on writing to a dead machine's Node. What they keep in the way, the next sweep removes. */
async function remove({ cluster: { nodes } }: Runtime, node: NodeView): Promise<boolean> {
  if (await nodes.remove(node)) return true;
  const changed = await nodes.named(node.name);
  return changed?.uid === node.uid && nodes.remove(changed);
}

async function freeVolumes(rt: Runtime, log: Log, node: NodeView, waitForThem: boolean): Promise<void> {
  const { clock, cluster } = rt;
  if ((await editNode(cluster.nodes, node, declareOutOfService)) !== node) {
    log.info("Declared out of service, so that its volumes are freed: its machine is off");
  }
  if (!waitForThem) return;
  const waiting = rt.scope.child();
  const live = cluster.nodes.followNamed(node.name, waiting);
  // Time must be left to remove the Node.
  const until = Math.min(clock.now() + VOLUME_RELEASE_MS, rt.endsAt - 20 * SECOND);
  try {
    // Another boot would be a new instance's kubelet, which has adopted the name.
    const holdsVolumes = (seen: NodeView): boolean =>
      seen.uid === node.uid && seen.attachedVolumes > 0 && seen.bootId === node.bootId;
    while (clock.now() < until && !waiting.closed && (await live.read()).some(holdsVolumes))
      await waiting.waitUntil(until);
  } finally {
    waiting.close();
  }
}
