import { iso, SECOND } from "../base/clock.ts";
import type { NodeView } from "../model/node.ts";
import type { PodView } from "../model/pod.ts";
import { isInterruption } from "../model/work.ts";
import { beginDrain, cordon, cordonAndBegin, type Edit, marksOf } from "../state/marks.ts";
import type { Needs } from "../worker/job.ts";
import type { Pass } from "./stage.ts";

/** The scheduler can still bind a pod this long after the cordon. */
const SETTLE_MS = SECOND;

/** Keeps the node cordoned for as long as it is drained, and records on it how far the drain has come. */
export class Cordon {
  private cordonedAt: number | undefined;
  /** The view of the node that was last found to carry all our marks. */
  private marked: NodeView | undefined;
  private known: Set<string> | undefined;

  constructor(private readonly job: Needs<"cluster" | "times" | "tracker" | "confirm" | "postEvent" | "cordonDone">) {}

  get settledAt(): number {
    return (this.cordonedAt ?? 0) + SETTLE_MS;
  }

  /** A pod that lands here may be the only sign that someone has lifted the cordon, as a watch can fall silent. */
  mayBeLifted(pods: readonly PodView[]): boolean {
    const { known } = this;
    if (known && pods.every(({ uid }) => known.has(uid))) return false;
    this.known = new Set(pods.map(({ uid }) => uid));
    return known !== undefined;
  }

  async ensure(seen: NodeView, { orphaned, begin }: { orphaned: boolean; begin: boolean }): Promise<NodeView> {
    const { clock, work, times, log, postEvent } = this.job;
    if (seen === this.marked) return seen;
    const again = this.cordonedAt !== undefined;
    const edit: Edit = (current) => {
      // A hook that has joined a Spot drain writes the marks, even before this worker learns that it has taken over.
      const joined = isInterruption(work) ? marksOf(current).leaving : undefined;
      return (begin ? cordonAndBegin : cordon)({
        work: joined?.work ?? work,
        since: joined?.since ?? iso(times.since),
      })(current);
    };
    // If our marks are gone, that may be because the instance is back in service.
    const node = orphaned ? seen : await this.edit(seen, edit, again ? "afresh" : undefined);
    if (!again || (!seen.cordoned && node.cordoned)) {
      this.cordonedAt = clock.now();
      const resumed = seen.cordoned && marksOf(seen).leaving?.since === iso(times.since);
      const note = `${resumed ? "Carrying on with the drain" : "Cordoned, to be drained"}, until ${iso(times.deadline)} at most`;
      log.info(note, { deadline: iso(times.deadline) });
      if (!resumed) postEvent(node, { type: "Normal", reason: "Cordoned", note });
    }
    this.job.cordonDone();
    return node;
  }

  /** Takes the node out of service, and notes whether it has volumes to wait for. */
  async begin({ node, orphaned, toEvict }: Pass): Promise<NodeView> {
    const { begun, volumes = false } = marksOf(node).leaving ?? {};
    const involved = volumes || node.attachedVolumes > 0 || toEvict.some((pod) => pod.claims.length > 0);
    const current = orphaned || (node === this.marked && begun && volumes === involved);
    this.marked = current ? node : await this.edit(node, beginDrain(involved));
    return this.marked;
  }

  private edit(node: NodeView, edit: Edit, how?: "afresh"): Promise<NodeView> {
    const { tracker, cluster, confirm } = this.job;
    return tracker.edit(cluster.nodes, node, edit, () => confirm(how));
  }
}
