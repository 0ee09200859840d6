import type { Machine } from "../../aws/machines.ts";
import type { TargetGroup, TargetState } from "../../aws/target-groups.ts";
import { MINUTE, SECOND } from "../../base/clock.ts";
import { mapLimited } from "../../base/collections.ts";
import { messageOf } from "../../base/errors.ts";
import type { Job, Wait } from "../../worker/job.ts";
import { wait } from "../../worker/job.ts";
import type { Runtime } from "../../worker/runtime.ts";

/** How long evictions wait to learn whether the node is a target at all, and then for new connections to stop. */
const DISCOVERY_HOLD_MS = 3 * SECOND;
const DEREGISTRATION_HOLD_MS = MINUTE;
/** A target that is still registered by then has no controller that heeds the label. */
const UNMANAGED_AFTER_MS = 3 * MINUTE;

/** The target groups into which the cluster's controllers may have put the machine. */
export async function clusterTargetGroups(
  { cloud, cluster, settings }: Pick<Runtime, "cloud" | "cluster" | "settings">,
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
export class LoadBalancerExit {
  private readonly candidates: Promise<TargetGroup[]>;
  private targets: Map<TargetGroup, TargetState> | undefined;
  private begunAt: number | undefined;
  private readonly job: Job;

  /** Starts reading at once, so that the answer is there when the drain needs it. */
  constructor(job: Job) {
    this.job = job;
    this.candidates = this.findCandidates();
    this.candidates.catch(() => {});
  }

  /** Call once the node is labelled. */
  begin(): void {
    if (this.begunAt !== undefined) return;
    this.begunAt = this.job.rt.clock.now();
    void this.follow(this.begunAt);
  }

  /** Pods that take the node's traffic locally must outlive the last new connection. */
  holdsEvictions(): Wait | undefined {
    const now = this.job.rt.clock.now();
    const until = (this.begunAt ?? now) + (this.targets ? DEREGISTRATION_HOLD_MS : DISCOVERY_HOLD_MS);
    if (now >= until) return undefined;
    if (!this.targets) return wait("the list of load balancer targets", until);
    const [registered] = this.inState("registered");
    return registered && wait(`target group ${registered.name} to stop sending new connections`, until);
  }

  holdsCompletion(): Wait | undefined {
    if (!this.targets) return wait("the list of load balancer targets");
    const [open] = [...this.inState("registered"), ...this.inState("draining")];
    return open && wait(`target group ${open.name} to finish draining its connections`);
  }

  private inState(wanted: TargetState): TargetGroup[] {
    return [...(this.targets ?? [])].filter(([, state]) => state === wanted).map(([group]) => group);
  }

  private async findCandidates(): Promise<TargetGroup[]> {
    return clusterTargetGroups(this.job.rt, await this.job.tracker.readMachine(), (error) =>
      this.job.log.warn(`Going by the tags of target groups alone: ${messageOf(error)}`),
    );
  }

  private async follow(begunAt: number): Promise<void> {
    const { rt, instanceId, scope } = this.job;
    const polls = scope.child();
    const read = (group: TargetGroup): Promise<TargetState> => rt.cloud.targetGroups.stateOf(instanceId, group);
    try {
      const targets = new Map(
        await mapLimited(await this.candidates, 5, async (group) => [group, await read(group)] as const),
      );
      this.targets = targets;
      while (!polls.closed && this.holdsCompletion()) {
        scope.wake();
        const waited = rt.clock.now() - begunAt;
        await polls.waitUntil(rt.clock.now() + Math.min(5 * SECOND, Math.max(SECOND / 2, waited / 10)));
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
