import { messageOf } from "../../base/errors.ts";
import { type Blocker, plannedWait } from "../../model/blocker.ts";
import { type NodeView, type Step, stepOf } from "../../model/node.ts";
import type { PodView } from "../../model/pod.ts";
import { isRefusal } from "../../model/refusal.ts";
import { WORK } from "../../model/work.ts";
import { latestExit } from "../../policy/timetable.ts";
import { showStep } from "../../state/marks.ts";
import type { Needs } from "../../worker/job.ts";
import { type Kept, keepAll, type Pass, type Stage, type StageRun } from "../stage.ts";

function blockerOf(node: NodeView, step: Step): Blocker | undefined {
  const keys = node.ownSteps?.filter((key) => stepOf(key) === step) ?? [];
  return keys.length > 0 ? { kind: step, subject: keys.join(", ") } : undefined;
}

/** A user's own steps: each is an annotation on the node, which its owner removes when the step is done. */
export const ownSteps: Stage = {
  reads: "The node's steps",
  // A warming node is not leaving.
  start: (job) => (WORK[job.work].hurried ? {} : new OwnSteps(job)),
  forecast: async ({ node }) =>
    [blockerOf(node, "pre-drain"), blockerOf(node, "pre-terminate")].flatMap((each) => (each ? plannedWait(each) : [])),
};

class OwnSteps implements StageRun {
  private readonly shown = new Set<Step>();

  constructor(private readonly job: Needs<"cluster" | "tracker" | "confirm" | "postEvent">) {}

  expectsToHold(): boolean {
    const node = this.job.tracker.latest;
    return !!node && !!blockerOf(node, "pre-drain");
  }

  async beforeBegin(pass: Pass): Promise<Blocker | undefined> {
    const blocker = await this.due(pass, "pre-drain");
    if (blocker) pass.wakeAt(latestExit(pass.terms));
    return this.job.clock.now() < latestExit(pass.terms) ? blocker : undefined;
  }

  async keeps(pass: Pass): Promise<Kept> {
    return keepAll(pass.toEvict, await this.due(pass, "pre-drain"));
  }

  /** `keeps` is not asked on a node whose kubelet is dead. */
  async beforeEvicting({ node, orphaned }: Pass, pods: readonly PodView[]): Promise<Kept> {
    return keepAll(pods, orphaned ? undefined : blockerOf(node, "pre-drain"));
  }

  async afterEmpty(pass: Pass): Promise<Blocker[]> {
    const blocker = await this.due(pass, "pre-terminate");
    return blocker ? [blocker] : [];
  }

  /** Shows on the node that the step's time has come. The sign stays until the next step's, or the node's return. */
  private async due(pass: Pass, step: Step): Promise<Blocker | undefined> {
    const { cluster, tracker, confirm, log, postEvent } = this.job;
    // Nobody can remove an annotation from a Node that is deleted.
    const blocker = pass.orphaned ? undefined : blockerOf(pass.node, step);
    if (!blocker || this.shown.has(step) || [step, "pre-terminate"].includes(pass.node.shownStep ?? "")) return blocker;
    pass.node = await tracker.edit(cluster.nodes, pass.node, showStep(step), confirm).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      log.warn(`The node cannot show that the time has come for ${blocker.subject}: ${messageOf(error)}`);
      return pass.node;
    });
    this.shown.add(step);
    const note = `The time has come for ${blocker.subject}`;
    log.info(note);
    postEvent(pass.node, { type: "Normal", reason: step === "pre-drain" ? "PreDrain" : "PreTerminate", note });
    return blocker;
  }
}
