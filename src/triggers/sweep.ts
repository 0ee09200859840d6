import { SECOND, within } from "../base/clock.ts";
import { mapLimited } from "../base/collections.ts";
import { messageOf } from "../base/errors.ts";
import type { Group } from "../model/group.ts";
import { byInstance, type NodeView } from "../model/node.ts";
import { isRefusal } from "../model/refusal.ts";
import { marksOf } from "../state/marks.ts";
import type { Unhealthy } from "../upkeep/liveness.ts";
import type { Attempt } from "../upkeep/marked-nodes.ts";
import type { Answer, Observer } from "../worker/runtime.ts";
import type { Actor, Stored } from "./actor.ts";
import { pickUp } from "./pick-up.ts";

export interface SweepAnswer {
  outcome: "swept";
  groups: number;
  /** What became of each wait that this sweep picked up. */
  instances: Answer[];
  unhealthy: Unhealthy[];
  errors: string[];
}

/** Hooks must get their heartbeats even while the cluster hangs. */
const CLUSTER_READ_MS = 5 * SECOND;

/** Finishes whatever no invocation is working on, and looks after the nodes that stay. */
export async function sweep(rt: Observer, actor: Actor): Promise<SweepAnswer> {
  const { cluster, cloud, clock, settings } = rt;
  const errors: string[] = [];
  const onError = (what: string, error: unknown): void => {
    errors.push(`${what}: ${messageOf(error)}`);
    rt.log.error(`Sweep: ${errors.at(-1)}`);
  };
  const attempt: Attempt = (what, job) => job().catch((error: unknown) => void onError(what, error));

  // The cluster is read before Auto Scaling, so a mark or Lease is never newer than the state that it is judged by.
  const stored = await attempt("the cluster", () => readStored(rt, onError));
  const nodes = stored && attempt("the cluster's nodes", () => cluster.nodes.all());
  const listed = await cloud.groups.ofCluster(settings.clusterName).catch((error: unknown) => {
    rt.measure({ SweepErrors: 1 });
    throw error;
  });
  const pooled = await mapLimited(listed, 5, (group) =>
    attempt(`the warm pool of ${group.name}`, () => cloud.groups.withPool(group)),
  );
  const groups = listed.map((group, index) => pooled[index] ?? group);
  const { notOurs, answers } = pickUp(rt, actor, groups, stored, onError);

  const upkeep = async (known: Stored): Promise<Unhealthy[]> => {
    const all = await nodes;
    // Only a leaving node has our label. The others' marks show in the full list, which may be newer than the groups.
    const labelled = new Set(known.nodes.map(({ uid }) => uid));
    const others = (all ?? []).filter((node) => node.marks && !labelled.has(node.uid) && !marksOf(node).leaving);
    const [unhealthy] = await Promise.all([
      tendAll(rt, actor, groups, known, all, attempt),
      actor.tidy(
        { ...known, nodes: [...known.nodes, ...others], groups, allNodes: all ?? [] },
        pooled.every(Boolean) ? notOurs : undefined,
        attempt,
      ),
    ]);
    return unhealthy;
  };
  const unhealthy = (stored && (await within(clock, rt.endsAt - clock.now(), upkeep(stored)))) ?? [];
  rt.measure({ Sweeps: 1, SweepErrors: errors.length });
  return { outcome: "swept", groups: groups.length, instances: await answers, unhealthy, errors };
}

async function readStored(
  { cluster, clock }: Observer,
  onError: (what: string, error: unknown) => void,
): Promise<Stored> {
  // Where our namespace is deleted, nobody holds a Lease, and the nodes still need looking after.
  const leases = cluster.leases.all().catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    onError("the Leases", error);
    return [];
  });
  const read = await within(clock, CLUSTER_READ_MS, Promise.all([cluster.nodes.marked(), leases]));
  if (!read) throw new Error(`no answer within ${CLUSTER_READ_MS / SECOND} s`);
  return { nodes: read[0], leases: read[1] };
}

async function tendAll(
  rt: Observer,
  actor: Actor,
  groups: Group[],
  { leases }: Stored,
  nodes: NodeView[] | undefined,
  attempt: Attempt,
): Promise<Unhealthy[]> {
  if (!nodes) return [];
  const maintenance = await attempt("scheduled maintenance", () => rt.cloud.machines.scheduledMaintenance());
  const surroundings = { nodes: byInstance(nodes), leases, maintenance };
  const unhealthy = (await mapLimited(groups, 5, (group) => actor.tend(group, surroundings, attempt))).flat();
  rt.measure({ UnhealthyInstances: unhealthy.length });
  return unhealthy;
}
