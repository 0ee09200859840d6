import { MINUTE, SECOND } from "../../base/clock.ts";
import { mapLimited } from "../../base/collections.ts";
import { messageOf } from "../../base/errors.ts";
import { type Blocker, plannedWait } from "../../model/blocker.ts";
import type { TargetGroup, TargetState } from "../../model/cloud.ts";
import type { Machine } from "../../model/machine.ts";
import type { Needs } from "../../worker/job.ts";
import type { Reader } from "../../worker/runtime.ts";
import type { Kept, Pass, Stage, StageRun } from "../stage.ts";

/** How long evictions wait to learn whether the node is a target at all, and then for new connections to stop. */
const DISCOVERY_HOLD_MS = 3 * SECOND;
const DEREGISTRATION_HOLD_MS = MINUTE;
/** A target that is still registered by then has no controller that heeds the label. */
const UNMANAGED_AFTER_MS = 3 * MINUTE;

/** The target groups into which the cluster's controllers may have put the machine. */
async function clusterTargetGroups(
  { cloud, cluster, settings }: Pick<Reader, "cloud" | "cluster" | "settings">,
  machine: Machine | undefined,
  onBindingsUnread?: (error: unknown) => void,
): Promise<TargetGroup[]> {
  const groups = await cloud.targetGroups.ofInstancesIn(machine?.vpcId);
  if (groups.length === 0) return [];
  const [tagged, bound] = await Promise.all([
    cloud.targetGroups.taggedFor(
      settings.clusterName,
      groups.map(({ arn }) => arn),
    ),
    cluster.boundTargetGroups().catch((error: unknown) => {
      onBindingsUnread?.(error);
      return [];
    }),
  ]);
  const ours = new Set([...tagged, ...bound]);
  return groups.filter(({ arn }) => ours.has(arn));
}

/** Follows a node out of the load balancers. The cluster's controllers take it out, when they see the label. */
export const loadBalancers: Stage = {
  reads: "The load balancers",
  start: (job) => new LoadBalancerExit(job),
  async forecast(scene) {
    const { machine, group, cloud } = scene;
    const candidates = machine ? await clusterTargetGroups(scene, machine) : [];
    const waits = await mapLimited(candidates, 5, async (each) =>
      (await cloud.targetGroups.stateOf(machine?.id ?? "", each)) === "absent"
        ? []
        : plannedWait({ kind: "open-connections", subject: each.name }),
    );
    return [...(group?.hasLoadBalancers ? [plannedWait({ kind: "group-balancers" })] : []), ...waits.flat()];
  },
};

class LoadBalancerExit implements StageRun {
  private readonly candidates: Promise<TargetGroup[]>;
  private targets: Map<TargetGroup, TargetState> | undefined;
  private begunAt: number | undefined;

  /** Starts reading at once, so that the answer is there when the drain needs it. */
  constructor(private readonly job: Needs<"cloud" | "cluster" | "tracker">) {
    this.candidates = this.findCandidates();
    this.candidates.catch(() => {});
  }

  onBegun(): void {
    if (this.begunAt !== undefined) return;
    this.begunAt = this.job.clock.now();
    void this.follow(this.begunAt);
  }

  /** Pods that take the node's traffic locally must outlive the last new connection. */
  async keeps({ toEvict, wakeAt }: Pass): Promise<Kept> {
    const now = this.job.clock.now();
    const until = (this.begunAt ?? now) + (this.targets ? DEREGISTRATION_HOLD_MS : DISCOVERY_HOLD_MS);
    const [registered] = this.inState("registered");
    if (now >= until || (this.targets && !registered)) return new Map();
    wakeAt(until);
    const blocker: Blocker = registered
      ? { kind: "new-connections", subject: registered.name }
      : { kind: "target-list" };
    return new Map(toEvict.map(({ uid }) => [uid, blocker]));
  }

  async afterEmpty(): Promise<Blocker[]> {
    const blocker = this.outstanding();
    return blocker ? [blocker] : [];
  }

  private outstanding(): Blocker | undefined {
    if (!this.targets) return { kind: "target-list" };
    const [open] = [...this.inState("registered"), ...this.inState("draining")];
    return open && { kind: "open-connections", subject: open.name };
  }

  private inState(wanted: TargetState): TargetGroup[] {
    return [...(this.targets ?? [])].filter(([, state]) => state === wanted).map(([group]) => group);
  }

  private async findCandidates(): Promise<TargetGroup[]> {
    return clusterTargetGroups(this.job, await this.job.tracker.readMachine(), (error) =>
      this.job.log.warn(`Going by the tags of target groups alone: ${messageOf(error)}`),
    );
  }

  private async follow(begunAt: number): Promise<void> {
    const { cloud, clock, instanceId, scope } = this.job;
    const polls = scope.child();
    const read = (group: TargetGroup): Promise<TargetState> => cloud.targetGroups.stateOf(instanceId, group);
    try {
      const targets = new Map(
        await mapLimited(await this.candidates, 5, async (group) => [group, await read(group)] as const),
      );
      this.targets = targets;
      while (!polls.closed && this.outstanding()) {
        scope.wake();
        const waited = clock.now() - begunAt;
        await polls.waitUntil(clock.now() + Math.min(5 * SECOND, Math.max(SECOND / 2, waited / 10)));
        // All must pass each stage, so asking about one that has not is enough.
        for (const group of [...this.inState("registered"), ...this.inState("draining")]) {
          const before = targets.get(group);
          let state = polls.closed ? before : await read(group);
          if (state === "registered" && waited > UNMANAGED_AFTER_MS) {
            this.job.log.warn(
              `Not waiting for target group ${group.name}: no controller has deregistered the instance`,
            );
            state = "absent";
          }
          if (state === before || !state) break;
          targets.set(group, state);
        }
      }
    } catch (error) {
      if (!polls.closed) this.job.log.warn(`Not waiting for load balancers: ${messageOf(error)}`);
      this.targets = new Map();
    }
    scope.wake();
  }
}
