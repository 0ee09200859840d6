import { iso, SECOND } from "../base/clock.ts";
import type { NodeView } from "../kubernetes/nodes.ts";
import type { PodView } from "../model/pod.ts";
import { kubeletDeadAt } from "../policy/kubelet.ts";
import type { Plan, PodNote } from "../policy/planner.ts";
import { dueAt } from "../policy/timing.ts";
import type { Edit, Leaving } from "../state/marks.ts";
import { beginDrain, cordon, cordonAndBegin, marksOf } from "../state/marks.ts";
import type { Job, Wait } from "../worker/job.ts";
import { wait } from "../worker/job.ts";
import { blockerOf, describePod } from "./blocker.ts";
import { Evictor } from "./evictor.ts";
import { LoadBalancerExit } from "./stages/load-balancers.ts";
import { MovedWorkloads } from "./stages/moved-workloads.ts";
import { Replacements } from "./stages/new-nodes.ts";
import { ReplaceFirst } from "./stages/replace-first.ts";
import { awaitSiblingCordons } from "./stages/siblings.ts";
import { Turn } from "./stages/turn.ts";
import { VolumeDetach } from "./stages/volumes.ts";
import { type Terms, termsFor } from "./terms.ts";

/** The scheduler can still bind a pod this long after the cordon. */
const SETTLE_MS = SECOND;
const NOTHING_KEPT = new Map<string, string>();

type Hold = Wait & { firm?: boolean };

/** Empties one node: the cordon, the waits before evicting, the evictions, and the waits after. */
export class Drain {
  /** Set while the Node is deleted but its machine, and perhaps its pods, still run. */
  orphaned = false;
  private evictor: Evictor | undefined;
  private cordonedAt: number | undefined;
  /** The view of the node that was last found to carry all our marks. */
  private marked: NodeView | undefined;
  private known: Set<string> | undefined;
  private siblingsCordoned = false;
  private volumesInvolved = false;
  private lastHolding: PodNote[] = [];
  private readonly job: Job;
  private readonly turn: Turn;
  private readonly replacements: Replacements;
  private readonly replaceFirst: ReplaceFirst;
  private readonly volumes: VolumeDetach;
  private readonly loadBalancers: LoadBalancerExit;
  private readonly moved: MovedWorkloads | undefined;

  constructor(job: Job) {
    this.job = job;
    this.turn = new Turn(job);
    this.replacements = new Replacements(job);
    this.replaceFirst = new ReplaceFirst(job);
    this.volumes = new VolumeDetach(job);
    this.loadBalancers = new LoadBalancerExit(job);
    this.moved = job.work === "warm-up" ? undefined : new MovedWorkloads(job);
  }

  /** Each pod that was deleted past a refusal. */
  get forcedPods(): string[] {
    return [...(this.evictor?.forced.values() ?? [])];
  }

  /** `undefined` once the machine may go. */
  async step(seen: NodeView): Promise<Wait | undefined> {
    const startedAt = this.job.rt.clock.now();
    const evictor = this.evictorFor(seen);
    let node = await this.cordon(seen);
    const pods = await evictor.read();
    // A pod that lands here may be the only sign that someone has lifted the cordon, as a watch can fall silent.
    if (this.hasNewcomer(pods)) node = await this.cordon((await this.job.tracker.findAsOf(startedAt)) ?? node);
    const terms = termsFor(this.job, node);
    const toEvict = evictor.toEvict(pods, terms.kubeletDead);
    this.volumesInvolved ||=
      node.attachedVolumes > 0 || toEvict.some((pod) => pod.claims.length > 0) || !!marksOf(node).leaving?.volumes;

    let hold = await this.holdBeforeBeginning(node, toEvict, terms);
    if (!hold) {
      const { begun, volumes = false } = marksOf(node).leaving ?? {};
      if (node !== this.marked || !begun || volumes !== this.volumesInvolved)
        node = await this.edit(node, beginDrain(this.volumesInvolved));
      this.marked = node;
      hold = await this.begin(node, toEvict, terms);
    }
    const kept = terms.urgent || terms.kubeletDead ? NOTHING_KEPT : this.replaceFirst.kept;
    const circumstances = {
      ...terms,
      kept,
      hold: hold && { reason: `waits for ${hold.blocker}`, firm: hold.firm },
      rollingOut: !!this.job.lock.noted.refresh,
    };
    let plan = await evictor.advance(circumstances);
    this.lastHolding = plan.holding;

    const states = plan.holding.map(({ state }) => state);
    if (states.includes("blocked") && !states.includes("leaving")) await this.moved?.stopIfStalled();

    let blocker = hold ?? blockerOf(plan) ?? (await this.waitAfterEmptying(node, plan, terms));
    if (!blocker) {
      await evictor.reload();
      plan = await evictor.advance(circumstances);
      this.lastHolding = plan.holding;
      blocker = blockerOf(plan);
    }
    const turningPoints = [kubeletDeadAt(node), terms.deadline, this.replaceFirst.retryAt].filter(
      (time) => time > startedAt,
    );
    return blocker && { ...blocker, wakeAt: Math.min(blocker.wakeAt ?? plan.wakeAt, plan.wakeAt, ...turningPoints) };
  }

  /** The pods that still hold the node, from a new list; `undefined` if the cluster cannot say. */
  async podsLeft(): Promise<string[] | undefined> {
    const node = this.job.tracker.latest;
    if (!node || !this.evictor) return undefined;
    try {
      await this.evictor.answered();
      await this.evictor.reload();
      const { holding } = await this.evictor.plan({ ...termsFor(this.job, node), force: false, kept: NOTHING_KEPT });
      const earlier = new Map(this.lastHolding.map((note) => [note.pod.uid, note]));
      return holding.map((note) =>
        describePod((note.state !== "blocked" && !note.pod.graceEndsAt && earlier.get(note.pod.uid)) || note),
      );
    } catch {
      return undefined;
    }
  }

  tidy(): Promise<void> {
    return this.turn.release();
  }

  /** Starts following the node's pods. */
  evictorFor(node: NodeView): Evictor {
    if (this.evictor?.nodeName !== node.name) this.evictor = new Evictor(this.job, node.name);
    return this.evictor;
  }

  private hasNewcomer(pods: readonly PodView[]): boolean {
    const { known } = this;
    if (known && pods.every(({ uid }) => known.has(uid))) return false;
    this.known = new Set(pods.map(({ uid }) => uid));
    return known !== undefined;
  }

  private edit(node: NodeView, edit: Edit, how?: "afresh"): Promise<NodeView> {
    return this.orphaned ? Promise.resolve(node) : this.job.tracker.edit(node, edit, () => this.job.confirm(how));
  }

  private async cordon(seen: NodeView): Promise<NodeView> {
    const { rt, work, times } = this.job;
    if (seen === this.marked) return seen;
    const again = this.cordonedAt !== undefined;
    const edit = rt.settings.maxConcurrentDrains || this.replacements.expected ? cordon : cordonAndBegin;
    const leavingOf = (current: NodeView): Pick<Leaving, "work" | "since"> => {
      // A hook that has joined a Spot drain writes the marks, even before this worker learns that it has taken over.
      const joined = work === "spot" ? marksOf(current).leaving : undefined;
      return { work: joined?.work ?? work, since: joined?.since ?? iso(times.since) };
    };
    // If our marks are gone, that may be because the instance is back in service.
    const node = await this.edit(seen, (current) => edit(leavingOf(current))(current), again ? "afresh" : undefined);
    if (!again || (!seen.cordoned && node.cordoned)) {
      this.cordonedAt = rt.clock.now();
      const resumed = seen.cordoned && marksOf(seen).leaving?.since === iso(times.since);
      const note = `${resumed ? "Carrying on with the drain" : "Cordoned, to be drained"}, until ${iso(times.deadline)} at most`;
      this.job.log.info(note, { deadline: iso(times.deadline) });
      if (!resumed) rt.postEvent(node, { type: "Normal", reason: "Cordoned", note });
    }
    this.job.cordonDone();
    return node;
  }

  private async holdBeforeBeginning(
    node: NodeView,
    toEvict: readonly PodView[],
    terms: Terms,
  ): Promise<Hold | undefined> {
    if (terms.urgent) return undefined;
    const { clock } = this.job.rt;
    if (toEvict.length > 0 && !this.siblingsCordoned) {
      await awaitSiblingCordons(this.job);
      this.siblingsCordoned = true;
    }
    if (toEvict.length > 0 && !marksOf(node).leaving?.begun) {
      const firstDue = Math.min(...toEvict.map((pod) => dueAt(pod, terms)));
      const launching = terms.kubeletDead || clock.now() >= firstDue ? undefined : await this.replacements.pending();
      if (launching) return launching;
    }
    const queued = await this.turn.take();
    if (!queued) return undefined;
    // At the deadline the machine goes, turn or no turn, so near it the due pods had better leave in good order.
    const yieldsAt = terms.deadline - (terms.deadline - terms.since) / 4;
    if (this.job.group.retainsOnAbandon) return { ...queued, firm: true };
    return clock.now() >= yieldsAt
      ? queued
      : { ...queued, firm: true, wakeAt: Math.min(queued.wakeAt ?? yieldsAt, yieldsAt) };
  }

  private async begin(node: NodeView, toEvict: readonly PodView[], terms: Terms): Promise<Hold | undefined> {
    this.loadBalancers.begin();
    if (terms.urgent) return undefined;
    await this.moved?.prepare(node, toEvict);
    if (terms.kubeletDead || toEvict.length === 0) return undefined;
    const hold = this.loadBalancers.holdsEvictions();
    if (!hold)
      await this.replaceFirst.start(toEvict.filter((pod) => this.evictor?.judge(pod, false).action === "evict"));
    return hold;
  }

  private async waitAfterEmptying(
    node: NodeView,
    { staying }: Plan,
    { kubeletDead }: Terms,
  ): Promise<Wait | undefined> {
    const { rt, work } = this.job;
    const settledAt = (this.cordonedAt ?? 0) + SETTLE_MS;
    if (rt.clock.now() < settledAt) return wait("the scheduler to notice the cordon", settledAt);
    // Without a hook there is nothing to hold. A dead kubelet unmounts nothing; the sweep frees its volumes later.
    if (work === "spot") return undefined;
    const detaching = this.volumesInvolved && !kubeletDead && !this.orphaned;
    const stayingPods = staying.map(({ pod }) => pod);
    // Asked whatever else holds the node: a wait that lasts until the deadline must not let a failing roll-out go on.
    const moved = kubeletDead ? undefined : await this.moved?.pending();
    const other =
      this.loadBalancers.holdsCompletion() ??
      (detaching ? await this.volumes.pending(node.name, stayingPods) : undefined);
    return other ? { ...other, wakeAt: moved?.wakeAt } : moved;
  }
}
