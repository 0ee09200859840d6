import { SECOND, within } from "../base/clock.ts";
import { unique } from "../base/collections.ts";
import { type BudgetView, hasEnded, type PodView } from "../model/pod.ts";
import { budgetsOver } from "../policy/budgets.ts";
import { familyOf, isLeaving, NOWHERE, serves } from "../policy/replicas.ts";
import { halfTime, timetable } from "../policy/timetable.ts";
import type { Needs } from "../worker/job.ts";
import { leavingNodes, readElsewhere } from "./peers.ts";
import type { Terms } from "./terms.ts";

const LOOK_EVERY_MS = 30 * SECOND;
const PATIENCE_MS = 2 * SECOND;

/** Feeds the timetable. The pods of other leaving nodes count in it, so they are read once its first slot is near. */
export class Schedule {
  private elsewhere = NOWHERE;
  private lookAt = 0;

  constructor(private readonly job: Needs<"cluster" | "lock">) {}

  /** `here` are this node's pods that must go or are going; `matters` says that something may still hold one back. */
  async read(node: string, here: readonly PodView[], budgets: readonly BudgetView[], terms: Terms, matters: boolean) {
    const { clock, settings, lock } = this.job;
    const from = terms.interrupted ? terms.since : halfTime(terms);
    const inRows = here.filter((pod) => !pod.graceEndsAt && (serves(pod) || budgetsOver(pod, budgets).length > 0));
    const needed = matters && inRows.length > 0;
    if (needed && clock.now() >= Math.max(from, this.lookAt)) {
      this.lookAt = clock.now() + LOOK_EVERY_MS;
      // Without the answer, this node's pods are planned as if they were the only ones.
      await within(clock, PATIENCE_MS, this.look(node, inRows)).catch(() => {});
    }
    const { elsewhere } = this;
    const served = new Set(elsewhere.pods.filter((pod) => serves(pod) && !isLeaving(elsewhere, pod)).map(familyOf));
    const slotOf = timetable(terms, {
      pods: [...here, ...elsewhere.pods.filter((pod) => isLeaving(elsewhere, pod) && !hasEnded(pod))],
      budgets,
      keepsLast: (pod) => settings.keepServing !== "off" && !served.has(familyOf(pod)),
      rollingOut: !!lock.noted.refresh,
    });
    return { slotOf, lookAt: inRows.length > 0 ? Math.max(from, this.lookAt) : undefined };
  }

  private async look(node: string, pods: readonly PodView[]): Promise<void> {
    const { cluster } = this.job;
    const leaving = await leavingNodes(cluster, node);
    const replicated = unique(pods.map(familyOf)).length < pods.length;
    this.elsewhere = leaving.size > 0 || replicated ? await readElsewhere(cluster, pods, node, leaving) : NOWHERE;
  }
}
