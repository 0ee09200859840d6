import { MINUTE, SECOND } from "../base/clock.ts";
import { mapLimited, unique } from "../base/collections.ts";
import type { Instance } from "../model/group.ts";
import { stateOf, workFor } from "../model/instance-state.ts";
import { isOn } from "../model/machine.ts";
import { isSound, type NodeView } from "../model/node.ts";
import type { PodView } from "../model/pod.ts";
import { storedWork } from "../model/work.ts";
import { holdsSuccessorBack } from "../model/workload.ts";
import { leavingSiblings } from "../policy/crowd.ts";
import { halfTime, START_MS } from "../policy/timetable.ts";
import { isScaledDown, type Leaving, type Marks, parseMarks } from "../state/marks.ts";
import type { Reads } from "../worker/reads.ts";
import type { Reader } from "../worker/runtime.ts";
import { hasOthers, nodeStaysOrComes } from "./room.ts";
import type { Afresh, Viewpoint } from "./workloads.ts";

export const FRESH_MS = 5 * SECOND;
/** So few can well go together, as in one zone or one Spot pool. */
const FEW_HOSTS = 2;

const idsOnTheirWayOut = (instances: readonly Instance[] = []): string[] =>
  instances.filter((each) => !stateOf(each).counts && !stateOf(each).staying).map(({ id }) => id);

/** What a workload's standing needs to know of the other nodes: which leave, which are unsound, and whether any stays. */
export class OtherNodes {
  /** As of the last look. */
  othersLeaving = 0;
  private readonly startedAt: number;

  constructor(
    private readonly reader: Reader,
    private readonly reads: Reads,
    private readonly evicts: boolean,
  ) {
    this.startedAt = reader.clock.now();
  }

  /** Whether any other node stays or is coming, besides those of the instances that are known to be `gone`. */
  async hasRoom({ node, group }: Pick<Viewpoint, "node" | "group">, gone: readonly string[] = []): Promise<boolean> {
    // For `plan`, the look ahead says whether the pods have room, on the nodes that it is asked to assume.
    if (!this.evicts || (this.isGroupFresh && group && hasOthers(group, node.instanceId))) return true;
    const going = [...gone, ...idsOnTheirWayOut(group?.instances)];
    return this.reads.common(`room ${node.name} ${gone}`, FRESH_MS, () =>
      nodeStaysOrComes(this.reader, node.instanceId, (ids) => this.anyStays(ids.filter((id) => !going.includes(id)))),
    );
  }

  /** The node of an instance that is on its way out may not have been cordoned yet, and never is if it goes undrained. */
  private async anyStays(ids: string[]): Promise<boolean> {
    if (this.isGroupFresh || ids.length === 0 || ids.length > FEW_HOSTS || ids.includes("")) return ids.length > 0;
    const members = await this.reads.ifAtHand(`hosts ${ids}`, MINUTE / 2, () => this.reader.cloud.groups.members(ids));
    return idsOnTheirWayOut(members).length < ids.length;
  }

  /** The marks of the other nodes that are being drained. */
  async drains({ node, group }: Viewpoint, afresh?: Afresh): Promise<Map<string, Marks>> {
    const { cluster, clock } = this.reader;
    // Those that leave together are cordoned within moments of each other.
    const siblings = group && this.isGroupFresh ? leavingSiblings({ group, instanceId: node.instanceId ?? "" }) : [];
    const isRace = afresh && "lease" in afresh && siblings.length > 0;
    const maxAgeMs = isRace ? 0 : Math.min(FRESH_MS, clock.now() - (afresh?.since ?? 0));
    const all = await this.reads.common("drains", maxAgeMs, async () =>
      (await cluster.peers.cordonedNodes()).map(({ name, marks }) => ({ name, marks: parseMarks(marks) })),
    );
    this.othersLeaving = Math.max(0, all.length - 1);
    return new Map(all.flatMap(({ name, marks }) => (marks?.leaving && name !== node.name ? [[name, marks]] : [])));
  }

  leavingAmong(drains: ReadonlyMap<string, Marks>, { node, terms, began }: Viewpoint) {
    const { clock, settings } = this.reader;
    const now = clock.now();
    const hurried = [...drains].filter(([, { leaving }]) => {
      const deadline = Date.parse(leaving?.interruptAt ?? leaving?.deadline ?? "");
      const isDue = now >= halfTime({ since: Date.parse(leaving?.since ?? ""), deadline });
      const isSooner = deadline < terms.deadline - (isDue ? 0 : FRESH_MS);
      // One that is long past its deadline has been retained.
      return isSooner && deadline < now + START_MS && now < deadline + MINUTE;
    });
    const starts = [...drains.values()].map(({ leaving }) => Date.parse(leaving?.since ?? ""));
    const those = (is: (leaving?: Leaving) => unknown): Set<string> =>
      new Set([...drains].flatMap(([name, { leaving }]) => (is(leaving) ? name : [])));
    return {
      began,
      leaving: new Set([node.name, ...drains.keys()]),
      tentative: those((leaving) => storedWork(leaving?.work).tentative),
      emptying: those((leaving) => leaving?.begun && !storedWork(leaving.work).tentative),
      hurried: new Set(hurried.map(([name]) => name)),
      since: Math.min(began, ...starts.filter((time) => now < time + settings.readyTimeout)),
    };
  }

  /**
   * Of the nodes that would be left with all of a workload's Ready pods, those that are going or gone although they do
   * not show it yet. They may have less time than this one. AWS is asked once for them all.
   */
  async leavingUnmarked({ group }: Viewpoint, workloads: PodView[][], drains: ReadonlyMap<string, Marks>) {
    const hostsOf = (pods: PodView[]): string[] =>
      unique(pods.flatMap(({ ready, graceEndsAt, node }) => (ready && !graceEndsAt && node) || []));
    // A successor that has only just got Ready may not serve yet.
    const settled = ({ readyChangedAt }: PodView): boolean => readyChangedAt < this.reader.clock.now() - MINUTE / 2;
    const hosts = workloads.flatMap((pods) => [hostsOf(pods), hostsOf(pods.filter(settled))]);
    const few = this.evicts ? hosts.filter(({ length }) => length <= FEW_HOSTS) : [];
    const nodes = (await mapLimited(unique(few.flat()), 20, (name) => this.nodeNamed(name))).flatMap((node) =>
      node?.instanceId && isSound(node) ? { name: node.name, id: node.instanceId } : [],
    );
    const drained = nodes.filter(({ name }) => drains.has(name)).map(({ id }) => id);
    const going = await this.goingAmong(nodes.map(({ id }) => id).sort(), drained, group?.instances ?? []);
    // While one of them stays, the workload serves, and nobody may be moving the pods of the other.
    const stays = (name: string): boolean =>
      nodes.some((node) => node.name === name && !going.includes(node.id) && !drains.has(name));
    const lost = few.filter((names) => !names.some(stays)).flat();
    return nodes.filter(({ name, id }) => lost.includes(name) && going.includes(id));
  }

  private async goingAmong(ids: string[], drained: string[], own: readonly Instance[]): Promise<string[]> {
    const { cloud } = this.reader;
    const ask = <T>(what: string, maxAgeMs: number, some: string[], read: () => Promise<T[]>) =>
      some.length > 0 ? this.reads.ifAtHand(`${what} ${some}`, maxAgeMs, read) : [];
    const isOwn = (id: string): boolean => own.some((each) => each.id === id);
    // Those that leave with this node's group have been cordoned.
    const foreign = ids.filter((id) => !drained.includes(id) && !isOwn(id));
    // The Node of a machine that has just ended passes for Ready a minute longer.
    const doubted = ids.filter(
      (id) => !this.isGroupFresh || !own.some((each) => each.id === id && stateOf(each).counts),
    );
    const [members = [], machines = []] = await Promise.all([
      ask("states", MINUTE, foreign, () => cloud.groups.members(foreign)),
      ask("machines", MINUTE / 4, doubted, async () => [...(await cloud.machines.many(doubted)).values()]),
    ]);
    // One that EC2 does not know may be in another account.
    const off = machines.filter((each) => !isOn(each) && (each.state !== "unknown" || isOwn(each.id)));
    return [...members.filter((member) => workFor(member, "terminate")), ...off].map(({ id }) => id);
  }

  /** The group was read as the drain began. */
  private get isGroupFresh(): boolean {
    return this.reader.clock.now() < this.startedAt + FRESH_MS;
  }

  private nodeNamed(name: string): Promise<NodeView | undefined> {
    return this.reads.common(`node ${name}`, MINUTE / 2, () => this.reader.cluster.nodes.named(name));
  }

  /** Each node takes a request, so those of Ready pods are read only until one is sound, which keeps the workload up. */
  async unsoundAmong(pods: readonly PodView[], drains: ReadonlyMap<string, Marks>): Promise<Set<string>> {
    const unsound = new Set<string>();
    const nodesOf = (some: readonly PodView[]): string[] => unique(some.flatMap(({ node }) => node ?? []));
    for (const name of nodesOf(pods.filter(({ ready, graceEndsAt }) => ready && !graceEndsAt))) {
      const node = await this.nodeNamed(name);
      // cluster-autoscaler evicts without a pace, until it has handed the instance to its group.
      const isPaced = drains.has(name) && !storedWork(drains.get(name)?.leaving?.work).tentative;
      if (!node || !isSound(node) || (isScaledDown(node) && !isPaced)) unsound.add(name);
      else if (!node.cordoned) break;
    }
    // Pods that are slow to stop may be on a node that never will stop them.
    for (const name of nodesOf(pods.filter(holdsSuccessorBack))) {
      const node = await this.nodeNamed(name);
      if (!node || !isSound(node)) unsound.add(name);
    }
    return unsound;
  }
}
