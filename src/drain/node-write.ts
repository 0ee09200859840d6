import { SECOND, within } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { NodeView } from "../model/node.ts";
import { isClusterError, isRefusal } from "../model/refusal.ts";
import type { Edit } from "../state/marks.ts";
import type { Needs } from "../worker/job.ts";

const RETRY_MS = 15 * SECOND;
/** Long enough for a webhook that hangs. */
export const MAX_PATIENCE_MS = 90 * SECOND;

/** One change that a drain wants on its node. If it is refused, or fails for too long, the drain goes on without it. */
export class NodeWrite {
  /** When a change that was given up is tried again. */
  retryAt = 0;
  /** The change may yet be made: it is under way, or has failed without being refused. */
  pending = false;
  private giveUpAt: number | undefined;
  private readonly warned = new Set<string>();

  constructor(
    private readonly job: Needs<"cluster" | "tracker" | "confirm" | "postEvent">,
    private readonly what: string,
  ) {}

  /** Returns the node as it is afterwards. Throws while a failure may yet pass. */
  async apply(seen: NodeView, edit: Edit, patienceMs: number, how?: "afresh"): Promise<NodeView> {
    const { clock, scope } = this.job;
    const now = clock.now();
    if (!edit(seen)) {
      this.giveUpAt = undefined;
      this.pending = false;
      this.retryAt = 0;
      return seen;
    }
    if (now < this.retryAt) return seen;
    const giveUpAt = Math.min(this.giveUpAt ?? Number.POSITIVE_INFINITY, now + patienceMs);
    this.giveUpAt = giveUpAt;
    try {
      const writing = this.write(seen, edit, how);
      const node = await within(clock, Math.max(giveUpAt - now, SECOND), writing);
      if (node) return node;
      // It may be held up in a webhook, or lost.
      writing.then(scope.wake, scope.wake);
      this.warn(seen, this.what, "the API server is slow to answer");
    } catch (error) {
      if (!isClusterError(error)) this.giveUpAt = undefined;
      if (!isClusterError(error) || (!isRefusal(error) && clock.now() < giveUpAt)) throw error;
      this.warn(seen, this.what, messageOf(error));
    }
    this.retryAt = clock.now() + RETRY_MS;
    return seen;
  }

  private async write(seen: NodeView, edit: Edit, how?: "afresh"): Promise<NodeView> {
    const { tracker, cluster, confirm } = this.job;
    const onRefusal = (leftOut: string, error: unknown): void => this.warn(seen, leftOut, messageOf(error));
    this.pending = true;
    try {
      const node = await tracker.edit(cluster.nodes, seen, edit, () => confirm(how), onRefusal);
      this.giveUpAt = undefined;
      this.pending = false;
      return node;
    } catch (error) {
      this.pending &&= !isRefusal(error);
      throw error;
    }
  }

  private warn(node: NodeView, leftOut: string, why: string): void {
    if (this.warned.has(leftOut)) return;
    this.warned.add(leftOut);
    const note = `Draining without ${leftOut}: ${why}`;
    this.job.log.warn(note);
    this.job.postEvent(node, { type: "Warning", reason: "DrainImpaired", note });
  }
}
