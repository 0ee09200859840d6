import { MINUTE } from "../base/clock.ts";
import type { Live } from "../model/cluster.ts";
import type { NodeView } from "../model/node.ts";
import { ANNOTATIONS, hasEnded, nameOf, type PodView } from "../model/pod.ts";
import { type Needs, type Wait, wait } from "../worker/job.ts";

const REVISION_LABEL = "controller-revision-hash";

const isDaemon = (pod: PodView): boolean => pod.owner?.kind === "DaemonSet";
const isAwaited = (pod: PodView): boolean =>
  pod.nodeCritical &&
  (isDaemon(pod) || ANNOTATIONS.mirror in pod.annotations) &&
  !(pod.ready || pod.graceEndsAt || hasEnded(pod));

/** A node can be Ready while its network plug-in is down: after a wake, the plug-in's configuration is still on disk. */
export class CriticalPods {
  private followed: { node: string; live: Live<PodView> } | undefined;
  private compareAt: number | undefined;
  /** The UIDs of those that fail on other nodes too. */
  private readonly excused = new Set<string>();

  constructor(private readonly job: Needs<"cluster" | "times">) {}

  /** The node's own `system-node-critical` pod that is not Ready yet, if any. */
  async pending(node: NodeView): Promise<Wait | undefined> {
    const { clock, cluster, scope, settings, times } = this.job;
    if (this.followed?.node !== node.name) this.stop();
    this.followed ??= { node: node.name, live: cluster.pods.followOn(node.name, scope) };
    const { live } = this.followed;
    const stale = clock.now() >= times.deadline && live.listedAt() < times.deadline;
    const unready = (await (stale ? live.reload() : live.read())).filter(isAwaited);

    // Most are Ready within seconds, and are spared the request.
    this.compareAt ??= clock.now() + settings.readyTimeout / 30;
    if (clock.now() >= Math.min(this.compareAt, times.deadline)) {
      for (const pod of unready.filter(({ uid }) => !this.excused.has(uid))) await this.compare(pod, node);
      this.compareAt = clock.now() + MINUTE;
    }
    const pod = unready.find(({ uid }) => !this.excused.has(uid));
    if (pod) return wait({ kind: "critical-pod", subject: nameOf(pod) }, this.compareAt);
    this.stop();
    return undefined;
  }

  /** A DaemonSet that is broken everywhere would otherwise fail every launch. */
  private async compare(pod: PodView, node: NodeView): Promise<void> {
    const { clock, cluster, settings, log } = this.job;
    if (!isDaemon(pod)) return;
    const revision = pod.labels[REVISION_LABEL];
    const like = revision ? { label: REVISION_LABEL, values: [revision] } : { values: [] };
    const { pods } = await cluster.peers.firstPage({ namespace: pod.namespace, notOn: node.name, ...like });
    const others = pods.filter((other) => isDaemon(other) && other.owner?.name === pod.owner?.name);
    const hadItsTime = ({ startedAt = clock.now() }: PodView): boolean =>
      clock.now() >= startedAt + settings.readyTimeout;
    if (others.some(({ ready }) => ready) || !others.some(hadItsTime)) return;
    this.excused.add(pod.uid);
    log.warn(`Not waiting for pod ${nameOf(pod)}: its DaemonSet is not Ready on the other nodes either`);
  }

  private stop(): void {
    this.followed?.live.stop();
    this.followed = undefined;
  }
}
