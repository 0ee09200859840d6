import { MINUTE, SECOND, within } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import type { Scope } from "../base/scope.ts";
import type { Cluster, Live } from "../model/cluster.ts";
import type { Machine } from "../model/machine.ts";
import { byInstance, isSilent, type NodeView, stillOf } from "../model/node.ts";
import { editNode, type OnRefusal } from "../state/edit-node.ts";
import type { Edit } from "../state/marks.ts";
import { nodeByUsualName, provenFor } from "./find-node.ts";
import type { Reader } from "./runtime.ts";

const FIRST_EC2_READ_MS = 3 * SECOND;
const DOUBT_UNKNOWN_MS = 75 * SECOND;

/** Keeps one instance's machine and node in view, and wakes its scope when either changes. */
export class NodeTracker {
  /** Missing while EC2 cannot be asked. */
  machine: Machine | undefined;
  /** The node as last seen, even if it has been deleted since. */
  latest: NodeView | undefined;
  private followed: { live: Live<NodeView>; uid: string } | undefined;
  private search: { live: Live<NodeView>; thorough: boolean } | undefined;
  /** Our own last write, until the watch has caught up with it. */
  private written: NodeView | undefined;
  private expectingChange = false;
  private firstRead: Promise<unknown> | undefined;
  private readonly finding = new Map<boolean, Promise<NodeView | undefined>>();
  private readonly polls: Scope;

  constructor(
    private readonly rt: Pick<Reader, "cloud" | "cluster" | "clock">,
    private readonly instanceId: string,
    private readonly scope: Scope,
  ) {
    this.polls = scope.child();
  }

  /** Waits only for the first answer, and not long: EC2 being away must not stop a drain. */
  async readMachine(known?: Promise<Machine | undefined>): Promise<Machine | undefined> {
    this.firstRead ??= within(
      this.rt.clock,
      FIRST_EC2_READ_MS,
      new Promise<void>((read) => void this.pollMachine(read, known)),
    );
    await this.firstRead;
    return this.machine;
  }

  /** Asks EC2 more often from now on. */
  expectChange(): void {
    if (!this.expectingChange) this.polls.wake();
    this.expectingChange = true;
  }

  /**
   * The node, or `undefined` if there is none yet. Unless `thorough`, a large cluster is not read in full: a node with
   * an unusual name is then found only when it registers or changes.
   */
  find(thorough: boolean): Promise<NodeView | undefined> {
    return getOrAdd(this.finding, thorough, () => this.locate(thorough).finally(() => this.finding.delete(thorough)));
  }

  /** As `find`, from lists read at `time` or later: no verdict rests on a watch alone. */
  async findAsOf(time: number): Promise<NodeView | undefined> {
    const lists = [this.followed?.live, this.search?.thorough ? this.search.live : undefined];
    for (const live of lists) if (live && live.listedAt() < time) await live.reload();
    return this.locate(true);
  }

  /** Returns the node as it is afterwards; throws if it has gone. */
  async edit(
    nodes: Cluster["nodes"],
    node: NodeView,
    edit: Edit,
    beforeWrite: () => Promise<void>,
    onRefusal?: OnRefusal,
  ): Promise<NodeView> {
    const edited = await editNode(nodes, node, edit, beforeWrite, onRefusal);
    if (!edited) throw new Error(`Node ${node.name} has just been deleted`);
    if (edited !== node) this.written = edited;
    this.latest = edited;
    return edited;
  }

  private async locate(thorough: boolean): Promise<NodeView | undefined> {
    const followed = await this.readFollowed();
    // A silent Node may be the leftover of a kubelet that has registered again under another name.
    const node = followed && !isSilent(followed) ? followed : ((await this.look(thorough)) ?? followed);
    if (node && node.uid !== followed?.uid) {
      this.followed?.live.stop();
      this.followed = { live: this.rt.cluster.nodes.followNamed(node.name, this.scope), uid: node.uid };
    } else if (node && node !== followed && !isSilent(node)) {
      // The search knows better, so this watch has fallen behind.
      await this.followed?.live.reload();
    }
    if (node && !isSilent(node)) this.endSearch();
    if (node) this.latest = node.uid === followed?.uid && isSilent(node) ? followed : node;
    return node && this.latest;
  }

  private async readFollowed(): Promise<NodeView | undefined> {
    const { live, uid } = this.followed ?? {};
    const read = (await live?.read())?.find((each) => each.uid === uid);
    // A `providerID` that is filled in late has the last word.
    const node = read?.anonymous || read?.instanceId === this.instanceId ? stillOf(this.instanceId, read) : undefined;
    // A watch that lags also brings versions that the write never saw. One resource's versions rise (KEP-5504).
    if (node && this.written?.uid === node.uid && Number(node.version) < Number(this.written.version))
      return this.written;
    this.written = undefined;
    if (live && !node) {
      live.stop();
      this.followed = undefined;
      // A search that still lists the Node would offer it again and again.
      await this.search?.live.reload();
    }
    return node;
  }

  private async look(thorough: boolean): Promise<NodeView | undefined> {
    const { nodes } = this.rt.cluster;
    const byName = async () => nodeByUsualName(nodes, this.instanceId, await this.readMachine());
    let named = this.search || this.followed ? undefined : await byName();
    if (named && !isSilent(named)) return named;
    // A look that overlaps this one may end the search.
    let { search } = this;
    if (!search || (thorough && !search.thorough)) {
      this.endSearch();
      const live = nodes.followAll(this.scope, !thorough);
      await live.read().catch((error: unknown) => {
        live.stop();
        throw error;
      });
      search = { live, thorough };
      this.endSearch();
      this.search = search;
      // It may have registered between the first look and the start of the watch.
      if (!thorough) named ??= await byName();
    }
    const listed = await search.live.read();
    const ours = listed.flatMap((node) => provenFor(this.instanceId, this.machine, node) ?? []);
    const unproven = listed.find((node) => node.anonymous && !isSilent(node));
    if (thorough && ours.length === 0 && unproven && !this.machine) {
      throw new Error(`EC2 cannot be asked whether node ${unproven.name}, which has no providerID, is the instance's`);
    }
    return byInstance(ours).get(this.instanceId) ?? (thorough ? undefined : named);
  }

  private endSearch(): void {
    this.search?.live.stop();
    this.search = undefined;
  }

  private async pollMachine(onFirstRead: () => void, known?: Promise<Machine | undefined>): Promise<void> {
    const { cloud, clock } = this.rt;
    let lastRunningAt = Number.NEGATIVE_INFINITY;
    for (let first = known; !this.polls.closed; first = undefined) {
      let machine = await (first ?? cloud.machines.one(this.instanceId)).catch(() => undefined);
      if (machine?.state === "running") lastRunningAt = clock.now();
      // A terminated instance stays listed for a while, so this is more likely a stale answer.
      if (machine?.state === "unknown" && clock.now() < lastRunningAt + DOUBT_UNKNOWN_MS) machine = undefined;
      const changed =
        machine && (machine.state !== this.machine?.state || machine.startedAt !== this.machine.startedAt);
      this.machine = machine ?? this.machine;
      onFirstRead();
      if (changed) this.scope.wake();
      await this.polls.waitUntil(
        clock.now() + (machine?.state === "running" && !this.expectingChange ? MINUTE / 2 : 3 * SECOND),
      );
    }
  }
}
