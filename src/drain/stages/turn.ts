import { SECOND } from "../../base/clock.ts";
import { type Blocker, traitsOf } from "../../model/blocker.ts";
import type { PodView } from "../../model/pod.ts";
import type { Hold } from "../../policy/planner.ts";
import { latestExit, START_MS } from "../../policy/timetable.ts";
import { marksOf } from "../../state/marks.ts";
import type { Needs } from "../../worker/job.ts";
import { type Kept, keepAll, type Pass, type Stage, type StageRun } from "../stage.ts";
import { limitsOn, Place } from "./turn/place.ts";

/**
 * A place under the group's limit and one under MAX_CONCURRENT_DRAINS. Each is a Lease that belongs to an instance,
 * not to an invocation, so a drain keeps it through crashes and hand-overs.
 */
export const turn: Stage = {
  reads: "The turns",
  start: (job) => new Turn(job),
  forecast: async ({ settings, group }) =>
    limitsOn(settings, group?.name ?? "").map(({ setting, limit }) => ({
      kind: "turn",
      reason: `its turn, should ${setting}=${limit} be reached`,
    })),
};

class Turn implements StageRun {
  private readonly places: Place[];
  private movedAt: number;

  constructor(private readonly job: Needs<"cluster" | "random">) {
    this.places = limitsOn(job.settings, job.group.name).map((limit) => new Place(job, limit));
    this.movedAt = job.clock.now();
  }

  expectsToHold(): boolean {
    return this.places.length > 0;
  }

  isFirmInDoubt(): boolean {
    return !!this.job.group.retainsOnAbandon && this.places.some(({ hasRoom }) => !hasRoom);
  }

  async beforeBegin(pass: Pass): Promise<Hold | undefined> {
    const { node, terms, wakeAt } = pass;
    if (marksOf(node).leaving?.begun) return undefined;
    const hold = await this.wait(pass);
    if (!hold || hold.firm) return hold;
    // At the deadline the machine goes, turn or no turn. Its pods still wait for their own latest start.
    wakeAt(latestExit(terms));
    return this.job.clock.now() < latestExit(terms) ? hold : undefined;
  }

  async beforeEvicting(pass: Pass, pods: readonly PodView[]): Promise<Kept> {
    return keepAll(pods, pass.terms.urgent ? undefined : await this.wait(pass));
  }

  /** An idle drain gives up its turn, and asks for another when it has a pod to evict. */
  async afterEvicting({ wakeAt }: Pass, blockers: readonly Blocker[]): Promise<void> {
    const { clock } = this.job;
    if (this.places.length === 0 || blockers.length === 0) return;
    const moving = blockers.some((blocker) => traitsOf(blocker).pod === "leaving" || blocker.kind === "pre-drain");
    if (moving) this.movedAt = clock.now();
    const onlyWork = blockers.every(({ kind }) => kind === "work" || kind === "tier" || kind === "paused");
    // A budget that waits for a moved pod to start is the drain at work.
    const idleAt = onlyWork ? 0 : Math.max(this.movedAt, ...this.places.map(({ takenAt }) => takenAt)) + START_MS;
    if (moving || !this.places.some(({ mayBeHeld }) => mayBeHeld)) return;
    if (clock.now() < idleAt) return wakeAt(idleAt);
    await this.tidy().catch(() => wakeAt(clock.now() + 5 * SECOND));
  }

  private async wait({ wakeAt }: Pass): Promise<Hold | undefined> {
    for (const place of this.places) {
      const { limit, setting } = place.under;
      if (!(await place.take(wakeAt))) return { kind: "turn", limit, setting, firm: this.job.group.retainsOnAbandon };
    }
    return undefined;
  }

  /** In reverse, so that nobody is left with the cluster's place and without the group's. */
  async tidy(): Promise<void> {
    for (const place of [...this.places].reverse()) await place.giveUp();
  }
}
