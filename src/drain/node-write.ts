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
  private giveUpAt: number | undefined;
  private writing: Promise<NodeView> | undefined;
  private failing = false;
  private readonly warned = new Set<string>();

  constructor(
    private readonly job: Needs<"cluster" | "tracker" | "confirm" | "postEvent">,
    private readonly what: string,
  ) {}

  /** The change may yet be made: it is under way, or has failed without being refused. */
  get pending(): boolean {
    return this.writing !== undefined || this.failing;
  }

  /** Returns the node as it is afterwards. Throws while a failure may yet pass. */
  async apply(seen: NodeView, edit: Edit, patienceMs: number, how?: "afresh"): Promise<NodeView> {
    const { clock, scope } = this.job;
    const now = clock.now();
    if (!edit(seen)) {
      this.giveUpAt = undefined;
      this.failing = false;
      return seen;
    }
    if (now < this.retryAt) return seen;
    const giveUpAt = Math.min(this.giveUpAt ?? Number.POSITIVE_INFINITY, now + patienceMs);
    this.giveUpAt = giveUpAt;
    const waitMs = Math.max(giveUpAt - now, this.writing ? 0 : SECOND);
    try {
      this.writing ??= this.write(seen, edit, how);
      const { writing } = this;
      const node = await within(clock, waitMs, writing);
      if (node) return node;
      writing.then(scope.wake, scope.wake);
      this.warn(seen, this.what, "the API server is slow to answer");
    } catch (error) {
      if (!isClusterError(error)) this.giveUpAt = undefined;
      if (!isClusterError(error) || (!isRefusal(error) && clock.now() < giveUpAt)) throw error;
      this.retryAt = clock.now() + RETRY_MS;
      this.warn(seen, this.what, messageOf(error));
    }
    return seen;
  }

  private async write(seen: NodeView, edit: Edit, how?: "afresh"): Promise<NodeView> {
    const { tracker, cluster, confirm } = this.job;
    const onRefusal = (leftOut: string, error: unknown): void => this.warn(seen, leftOut, messageOf(error));
    try {
      const node = await tracker.edit(cluster.nodes, seen, edit, () => confirm(how), onRefusal);
      this.giveUpAt = undefined;
      this.failing = false;
      return node;
    } catch (error) {
      this.failing = !isRefusal(error);
      throw error;
    } finally {
      this.writing = undefined;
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
