import { MINUTE } from "../../../base/clock.ts";
import { mapLimited } from "../../../base/collections.ts";
import { Memo } from "../../../base/memo.ts";
import type { ClusterReader } from "../../../model/cluster.ts";
import { nameOf, type PodView } from "../../../model/pod.ts";
import { workloadOf } from "../../../model/workload.ts";
import { byWorkload, isLastHealthy, type Leaver, staysLonger, takesTraffic } from "../../../policy/last-target.ts";
import { familyOf } from "../../../policy/replicas.ts";
import { announceExit, type Edit, parseMarks } from "../../../state/marks.ts";
import type { Needs } from "../../../worker/job.ts";
import type { Pass } from "../../stage.ts";
import { Successors } from "../../successors.ts";
import type { ClusterBalancer } from "./find.ts";
import type { TargetWatch } from "./target-watch.ts";

/** The node's own READY_TIMEOUT is kept under this name, beside those of its workloads. */
const WAIT = "load balancers";

export async function readLeavers(cluster: ClusterReader): Promise<Map<string, Leaver>> {
  const leavers = new Map<string, Leaver>();
  for (const { marks } of await cluster.peers.cordonedNodes()) {
    const { instanceId, leaving, exclusion } = parseMarks(marks) ?? {};
    if (!instanceId || !leaving) continue;
    leavers.set(instanceId, {
      instanceId,
      lettingGo: !!(leaving.exitAt || exclusion),
      begun: !!leaving.begun,
      interruptAt: Date.parse(leaving.interruptAt ?? "") || undefined,
    });
  }
  return leavers;
}

/** Keeps a node in its load balancers while one of them has no other healthy target to count on. */
export class LastTarget {
  /** The balancers that the node is the last healthy target of, as of the latest look. */
  of: ClusterBalancer[] = [];
  /** Whether another target may yet get healthy. */
  waiting = true;
  /** Another leaving node has been seen to serve, so a pod of the Service moves even if each workload has but one. */
  private hadCompany = false;
  private readonly warned = new Set<string>();
  private readonly successors: Successors;
  private readonly scaledUp: Memo<boolean>;
  /** Remembered, as the other replicas are gone by the next look. */
  private readonly replicated = new Set<string>();

  constructor(
    private readonly job: Needs<"cloud" | "cluster" | "lock">,
    private readonly watch: TargetWatch,
    private readonly edit: (pass: Pass, edit: Edit) => Promise<void>,
  ) {
    this.successors = new Successors(job);
    this.scaledUp = new Memo(job.clock, MINUTE);
  }

  /**
   * A node announces its exit and then looks once more. Of two that each count on the other, at least one sees the
   * other's announcement and takes its own back.
   */
  async look(pass: Pass): Promise<void> {
    const { instanceId, cluster, clock } = this.job;
    const all = [...this.watch.targets];
    const lastAmong = (leavers: Map<string, Leaver>, countsOn: (other: Leaver) => boolean) =>
      all.flatMap(([balancer, targets]) => (isLastHealthy(instanceId, targets, leavers, countsOn) ? balancer : []));
    if (all.every(([, targets]) => targets.get(instanceId) !== "healthy")) {
      this.of = [];
      return;
    }
    let leavers = await readLeavers(cluster);
    const me = leavers.get(instanceId) ?? { instanceId, lettingGo: false, begun: true };
    let last = lastAmong(leavers, (other) => staysLonger(other, me));
    if (last.length === 0) {
      await this.edit(pass, announceExit(clock.now()));
      leavers = await readLeavers(cluster);
      last = lastAmong(leavers, () => true);
    }
    this.of = last;
    if (last.length === 0) return;
    this.hadCompany ||= last.some((balancer) =>
      [...leavers.keys()].some((id) => id !== instanceId && this.watch.targets.get(balancer)?.get(id) === "healthy"),
    );
    await this.edit(pass, announceExit(undefined));
    const why = await this.successors.whyNone(WAIT);
    if (why) this.giveUp(why);
    else this.waiting = true;
  }

  /**
   * The pods that keep the node healthy meanwhile: one of each workload, so that the others can serve elsewhere.
   * A workload's only replica is not among them, or nothing would ever serve elsewhere.
   */
  async podsToKeep(pods: readonly PodView[], { judge, isGoing }: Pass): Promise<PodView[]> {
    const workloads = this.waiting ? byWorkload(pods.filter((pod) => !isGoing(pod))) : [];
    const keepers = await mapLimited(workloads, 5, async (replicas) => {
      const pod = replicas.find((each) => judge(each).action === "defer") ?? replicas[0];
      if (!pod) return [];
      if (replicas.length > 1) this.replicated.add(familyOf(pod));
      if (this.replicated.has(familyOf(pod)) || (await this.isScaledUp(pod))) {
        // Should it then be the last replica, that wait has begun already.
        this.successors.giveUpAt(familyOf(pod));
        return pod;
      }
      const selecting = this.of.find(({ backends }) =>
        backends.some((each) => each.selector && takesTraffic(pod, [each])),
      );
      if (selecting && this.hadCompany) return pod;
      if (selecting) this.warn(selecting, `no other target can be healthy before ${nameOf(pod)} is stopped`);
      return [];
    });
    return keepers.flat();
  }

  giveUp(why: string): void {
    for (const balancer of this.of) this.warn(balancer, why);
    this.waiting = false;
  }

  private async isScaledUp(pod: PodView): Promise<boolean> {
    const workload = workloadOf(pod);
    const { workloads } = this.job.cluster;
    return (
      !!workload &&
      this.scaledUp.get(
        `${pod.namespace}/${workload.name}`,
        async () => ((await workloads.replicas(workload))?.wanted ?? 0) > 1,
      )
    );
  }

  private warn({ title }: ClusterBalancer, why: string): void {
    if (!this.warned.has(title))
      this.job.log.warn(`Requests may fail: the node is the last healthy target of ${title}, and ${why}`);
    this.warned.add(title);
  }
}
