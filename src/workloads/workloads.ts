import { MINUTE } from "../base/clock.ts";
import { getOrAdd, mapLimited, unique } from "../base/collections.ts";
import { unlessRefused } from "../base/errors.ts";
import type { Group } from "../model/group.ts";
import type { LeaseView } from "../model/lease.ts";
import type { NodeView } from "../model/node.ts";
import type { BudgetView, PodView } from "../model/pod.ts";
import { byWorkload, type Controller, titleOf, titlesOf, type Workload, workloadOf } from "../model/workload.ts";
import { budgetsOver, sparesNone } from "../policy/budgets.ts";
import { asksAutoscalerToWait } from "../policy/rules.ts";
import type { Window } from "../policy/timetable.ts";
import { withOwner } from "../state/marks.ts";
import { paceLeaseOf, takingsIn } from "../state/pace-record.ts";
import { FOR_GOOD, type Reads } from "../worker/reads.ts";
import type { Reader } from "../worker/runtime.ts";
import { hasLocalDisk, sharedExclusiveClaim } from "./disks.ts";
import { FRESH_MS, OtherNodes } from "./other-nodes.ts";
import { Peers } from "./peers.ts";
import { checkedBy, type Observed, rollingAllowance, type Standing, standingOf, type TargetGroup } from "./standing.ts";
import { isRefusedFor } from "./successor.ts";

/** Past this many replicas a workload's pods are listed only if its controller's count leaves a doubt. */
const LARGE = 50;
const SAME_PASS_MS = 50;

/** The node from which workloads are looked at. */
export interface Viewpoint {
  node: NodeView;
  group?: Group;
  terms: Window;
  /** When its drain began. */
  began: number;
  pods: readonly PodView[];
  budgets: readonly BudgetView[];
  isGoing(pod: PodView): boolean;
}

/** For a decision that must rest on no earlier read, with its namespace's Lease if that has just been read. */
export type Afresh = { since: number; lease?: LeaseView };

interface Options {
  /** Workloads to ask about besides, which may have no pod on the node any more. */
  also?: readonly Workload[];
  afresh?: Afresh;
}

type Subject = { workload: Workload; pods: PodView[]; controller?: Controller };

/** Reads how workloads stand. */
export class Workloads {
  private readonly peers: Peers;
  readonly nodes: OtherNodes;
  /** By workload whose pods have been listed. */
  private readonly earlier = new Map<string, Observed["earlier"]>();
  /** By workload: since when its controller has been seen not to make a pod. */
  private readonly podOwedSince = new Map<string, number>();
  private targetGroups: readonly TargetGroup[] = [];
  /** The stages of one pass mostly ask the same. */
  private last: { from: unknown; pods: readonly PodView[]; standings: Standing[]; at: number } | undefined;

  /** Where nothing is evicted, as in `plan`, no race can matter, and a controller's count will do for small ones too. */
  constructor(
    private readonly reader: Reader,
    private readonly reads: Reads,
    private readonly evicts = true,
  ) {
    this.peers = new Peers(reader, reads);
    this.nodes = new OtherNodes(reader, reads, evicts);
  }

  /** The controllers say which pods to list, so they are read first, while the drain still reads its budgets. */
  async readAhead(pods: readonly PodView[]): Promise<void> {
    if (this.reader.settings.keepServing === "off") return;
    await mapLimited(byWorkload(pods.filter(({ ready }) => ready)), 20, (each) => this.controllerOf(each));
  }

  /** Of the workloads that `pods` belong to. */
  async standings(from: Viewpoint, pods: readonly PodView[], options?: Options): Promise<Standing[]> {
    const { clock } = this.reader;
    const { last } = this;
    const isSame =
      last?.from === from.pods && last.pods.length === pods.length && last.pods.every((pod, at) => pod === pods[at]);
    if (!options && isSame && clock.now() < last.at + SAME_PASS_MS) return last.standings;
    const standings = await this.read(from, pods, options);
    if (!options) this.last = { from: from.pods, pods, standings, at: clock.now() };
    return standings;
  }

  private async read(
    from: Viewpoint,
    pods: readonly PodView[],
    { also = [], afresh }: Options = {},
  ): Promise<Standing[]> {
    const asked: Subject[] = [...byWorkload(pods), ...also.map((workload) => ({ workload, pods: [] }))];
    if (asked.length === 0) return [];
    const [subjects, drains, hasRoom] = await Promise.all([
      mapLimited(asked, 20, async (each) => ({ ...each, controller: await this.controllerOf(each) })),
      this.nodes.drains(from, afresh),
      this.nodes.hasRoom(from),
    ]);
    const own = groupByTitle(from.pods);
    const isAmple = (each: Subject): boolean =>
      each.pods.length > 0 && this.isAmple(each, own.get(titleOf(each.workload)) ?? [], from, drains.size);
    const listed = subjects.filter((each) => !isAmple(each));
    const kin = listed.map(({ workload, controller, pods }) => ({
      namespace: workload.namespace,
      selector: controller?.selector,
      labels: pods[0]?.labels,
    }));
    const namespaces = unique(listed.map(({ workload }) => workload.namespace));
    // Several drains share one list. A single one has no use for its own pods in it.
    const notOn = this.evicts && drains.size === 0 ? from.node.name : undefined;
    const [peers, leases] = await Promise.all([
      this.peers.among(kin, notOn, afresh?.since ?? this.reader.clock.now() - this.trustInWatchMs(listed)),
      Promise.all(
        namespaces.map((namespace) =>
          afresh && "lease" in afresh ? afresh.lease : this.paceLeaseIn(namespace, afresh?.since),
        ),
      ),
    ]);
    const others = peers.filter(({ node }) => node !== from.node.name);
    const elsewhere = groupByTitle(others.map((pod) => withOwner(pod, drains.get(pod.node ?? ""))));
    const takings = Object.assign({}, ...leases.map((lease) => takingsIn(lease, this.reader.clock.now())));
    const shared = { ...this.nodes.leavingAmong(drains, from), hasRoom, targetGroups: this.targetGroups };
    const unmarked = await this.nodes.leavingUnmarked(from, [...elsewhere.values()], drains);
    for (const { name } of unmarked) shared.hurried.add(name);
    if (unmarked.length > 0)
      shared.hasRoom = await this.nodes.hasRoom(
        from,
        unmarked.map(({ id }) => id),
      );

    return mapLimited(subjects, 20, async (subject) => {
      const title = titleOf(subject.workload);
      const here = own.get(title) ?? [];
      const there = elsewhere.get(title) ?? [];
      const [observed, unsound] = await Promise.all([
        this.observe(from, subject, here, there),
        this.nodes.unsoundAmong(there, drains),
      ]);
      const known = { unsound, taking: takings[title], earlier: this.earlier.get(title) };
      const standing = standingOf(Object.assign(observed, shared, known));
      if (listed.includes(subject)) this.earlier.set(title, standing);
      if (standing.awaits !== "controller") this.podOwedSince.delete(title);
      else getOrAdd(this.podOwedSince, title, () => observed.now);
      return listed.includes(subject)
        ? standing
        : { ...standing, taken: 0, mayTake: here.length, guarded: true, ample: true };
    });
  }

  async controllerOf(
    { workload, pods }: Omit<Subject, "controller">,
    maxAgeMs = MINUTE,
  ): Promise<Controller | undefined> {
    const { workloads } = this.reader.cluster;
    const { kind, namespace, name } = workload;
    if (kind !== "Deployment")
      return this.reads.common(titleOf(workload), maxAgeMs, () => workloads.controller(workload)).catch(unlessRefused);
    const all = await this.reads
      .common(`deployments ${namespace}`, Math.min(maxAgeMs, MINUTE), async () => {
        return new Map((await workloads.deploymentsIn(namespace)).map((each) => [each.name, each]));
      })
      .catch(unlessRefused);
    // Where Deployments may not be listed, its ReplicaSet knows how many it wants.
    const owner = pods[0]?.owner;
    return all || !owner ? all?.get(name) : this.controllerOf({ workload: { ...owner, namespace }, pods });
  }

  /** Tells the pods that have `safe-to-evict` from their controller's template. It only steers scale-down there. */
  async neverFinishing(pods: readonly PodView[]): Promise<(pod: PodView) => boolean> {
    const inherited = await mapLimited(pods.filter(asksAutoscalerToWait), 10, async (pod) => {
      const workload = pod.owner && workloadOf(pod) && { ...pod.owner, namespace: pod.namespace };
      const controller = workload && (await this.controllerOf({ workload, pods: [] }, FOR_GOOD));
      return controller && asksAutoscalerToWait({ annotations: controller.templateAnnotations }) ? pod.uid : "";
    });
    return ({ uid }) => inherited.includes(uid);
  }

  /** What keeps the function from taking the label off a pod of that namespace, if anything does. */
  whyNoRelease(namespace: string): Promise<string | undefined> {
    const read = () => this.reader.cluster.workloads.whyNoRelease(namespace);
    return this.reads.common(`release ${namespace}`, FOR_GOOD, read).catch(unlessRefused);
  }

  /** For a drain that the cluster has refused the label of a pod. It evicts the namespace's pods as if it had no grant. */
  noteRefusedRelease(namespace: string, why: string): void {
    this.reads.put(`release ${namespace}`, why);
    this.last = undefined;
  }

  /** Their stage reads them, so that no standing waits for Elastic Load Balancing or fails with it. */
  noteTargetGroups(groups: readonly TargetGroup[]): void {
    if (groups.length + this.targetGroups.length > 0) this.last = undefined;
    this.targetGroups = groups;
  }

  notePaceLease(namespace: string, lease: LeaseView | undefined): void {
    this.reads.put(paceLeaseOf(namespace), lease);
    this.last = undefined;
  }

  /** A watch that has died looks just like a controller that does nothing, or a successor that does not start. */
  private trustInWatchMs(subjects: readonly Subject[]): number {
    const before = this.reader.clock.now() - FRESH_MS;
    const isOwed = subjects.some(({ workload }) => (this.podOwedSince.get(titleOf(workload)) ?? before) < before);
    return isOwed ? FRESH_MS : MINUTE / 2;
  }

  private paceLeaseIn(namespace: string, since?: number): Promise<LeaseView | undefined> {
    const { cluster, clock } = this.reader;
    const name = paceLeaseOf(namespace);
    const maxAgeMs = Math.min(FRESH_MS, clock.now() - (since ?? 0) + 1);
    return this.reads.common(name, maxAgeMs, () => cluster.leases.named(name)).catch(unlessRefused);
  }

  /** It has so many to spare that this node's pods, and twice as many on each other leaving node, can all go. */
  private isAmple(
    { workload, controller }: Subject,
    here: readonly PodView[],
    { budgets }: Viewpoint,
    otherDrains: number,
  ): boolean {
    // A count that is a minute old does not show what this drain has taken since its first list.
    if (!controller || this.earlier.has(titleOf(workload)) || (this.evicts && controller.wanted <= LARGE)) return false;
    // Its controller counts pods as Ready that take no request yet.
    if (checkedBy(here, this.targetGroups)) return false;
    // Under a budget that never opens, none is to spare.
    if (here.some((pod) => pod.released || budgetsOver(pod, budgets).some(sparesNone))) return false;
    const { wanted, ready } = controller;
    const floor = Math.max(1, wanted - rollingAllowance(workload, controller, wanted));
    return (wanted > LARGE || ready >= wanted) && ready - here.length * (1 + 2 * otherDrains) >= floor;
  }

  private async observe(from: Viewpoint, subject: Subject, here: PodView[], elsewhere: PodView[]) {
    const { clock, settings } = this.reader;
    const { workload, controller } = subject;
    const pods = [...here, ...elsewhere];
    const sources = { cluster: this.reader.cluster, reads: this.reads };
    const [exclusiveClaim, localDisk, noRelease] = await Promise.all([
      sharedExclusiveClaim(sources, here[0], pods),
      hasLocalDisk(
        sources,
        elsewhere.find((pod) => isRefusedFor("volume", pod)),
      ),
      workload.kind === "Deployment" && here.length > 0 ? this.whyNoRelease(workload.namespace) : undefined,
    ]);
    return {
      workload,
      controller,
      pods,
      exclusiveClaim,
      localDisk,
      noRelease,
      node: from.node.name,
      now: clock.now(),
      readyTimeout: settings.readyTimeout,
      keepServing: settings.keepServing,
      budgets: unique(here.flatMap((pod) => budgetsOver(pod, from.budgets))),
      going: new Set(here.filter(from.isGoing).map(({ uid }) => uid)),
    } satisfies Partial<Observed>;
  }
}

function groupByTitle(pods: readonly PodView[]): Map<string, PodView[]> {
  const found = new Map<string, PodView[]>();
  for (const pod of pods) for (const title of titlesOf(pod)) getOrAdd(found, title, () => []).push(pod);
  return found;
}
