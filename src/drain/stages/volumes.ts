import { SECOND } from "../../base/clock.ts";
import { mapLimited } from "../../base/collections.ts";
import { Memo } from "../../base/memo.ts";
import { type Blocker, plannedWait } from "../../model/blocker.ts";
import type { Attachment, ClusterReader, Live } from "../../model/cluster.ts";
import type { NodeView } from "../../model/node.ts";
import { hasEnded, nameOf, type PodView } from "../../model/pod.ts";
import { marksOf } from "../../state/marks.ts";
import type { Needs } from "../../worker/job.ts";
import type { Kept, Pass, Stage, StageRun } from "../stage.ts";

/** A detach that began before the drain, say after cluster-autoscaler's own evictions, is waited for this long. */
const EARLIER_DETACH_MS = 30 * SECOND;

type VolumeOf = ClusterReader["volumes"]["behindClaim"];

const volumesOf = async (pods: readonly PodView[], volumeOf: VolumeOf): Promise<string[]> =>
  (await Promise.all(pods.flatMap((pod) => pod.claims.map((claim) => volumeOf(pod.namespace, claim))))).flatMap(
    (volume) => volume ?? [],
  );

/** The volumes of pods that stay will never detach, so they do not count. */
async function awaited(
  attachments: readonly Attachment[],
  node: NodeView,
  staying: readonly PodView[],
  volumeOf: VolumeOf,
): Promise<string[]> {
  const attached = attachments.flatMap((each) => (each.node === node.name && each.volume) || []);
  if (attached.length === 0) return [];
  const inUse = await volumesOf(
    staying.filter((pod) => !hasEnded(pod) && !(pod.graceEndsAt && pod.containersEnded)),
    volumeOf,
  );
  return attached.filter((volume) => !inUse.includes(volume)).sort();
}

/** A volume that is still attached when the machine goes off costs its next pod six minutes. */
export const volumes: Stage = {
  reads: "The volumes",

  start: (job) => new Volumes(job),

  async forecast({ cluster, scope, node, pods, kubeletDead }) {
    const volumeOf = (namespace: string, name: string) => cluster.volumes.behindClaim(namespace, name);
    const staying = pods.flatMap(({ pod, plan }) => (plan.action === "leave" ? pod : []));
    const claims = pods.flatMap(({ pod }) =>
      staying.includes(pod) ? [] : pod.claims.map((name) => ({ ...pod, name })),
    );
    if (kubeletDead || claims.length === 0) return [];
    const attached = await awaited(await cluster.volumes.followAttachments(scope).read(), node, staying, volumeOf);
    const named = new Map(
      await mapLimited(
        claims,
        5,
        async (claim) => [await volumeOf(claim.namespace, claim.name), nameOf(claim)] as const,
      ),
    );
    return attached
      .filter((volume) => named.has(volume))
      .map((subject) => plannedWait({ kind: "volume", subject, claim: named.get(subject) }));
  },
};

class Volumes implements StageRun {
  private attachments: Live<Attachment> | undefined;
  /** Those of the pods that have been on the node. `all` where an earlier invocation evicted pods and kept no list. */
  private used: Set<string> | "all" | undefined;
  private readonly known: Memo<string | undefined>;

  constructor(private readonly job: Needs<"cluster" | "lock">) {
    this.known = new Memo(job.clock, Number.POSITIVE_INFINITY);
  }

  /** Noted before the pods go: a claim can go with its pod, and the next invocation sees neither. */
  async onBegun({ node, pods, terms, resumed }: Pass): Promise<void> {
    const { lock } = this.job;
    this.used ??= resumed && !lock.noted.volumes ? "all" : new Set(lock.noted.volumes);
    if (terms.urgent) this.used = "all";
    const { used } = this;
    if (used === "all") return;
    for (const volume of await volumesOf(pods, this.volumeOf)) used.add(volume);
    const involved = used.size > 0 || node.attachedVolumes > 0;
    if (involved && used.size !== lock.noted.volumes?.length) await lock.store({ volumes: [...used] });
  }

  async beforeEvicting(pass: Pass): Promise<Kept> {
    await this.onBegun(pass);
    return new Map();
  }

  async afterEmpty({ node, terms, orphaned, wakeAt }: Pass, staying: readonly PodView[]): Promise<Blocker[]> {
    const { cluster, scope, clock } = this.job;
    const { used } = this;
    const { begun, volumes } = marksOf(node).leaving ?? {};
    // A dead kubelet unmounts nothing; the sweep frees its volumes later.
    if ((begun && !volumes) || terms.kubeletDead || orphaned) return [];
    this.attachments ??= cluster.volumes.followAttachments(scope);
    const counted = (await this.attachments.read()).filter(({ node: on, volume = "", detachingSince = 0 }) => {
      if (on !== node.name) return false;
      if (used === "all" || used?.has(volume)) return true;
      wakeAt(detachingSince + EARLIER_DETACH_MS);
      return clock.now() < detachingSince + EARLIER_DETACH_MS;
    });
    return (await awaited(counted, node, staying, this.volumeOf)).map((subject) => ({ kind: "volume", subject }));
  }

  private readonly volumeOf: VolumeOf = (namespace, name) =>
    this.known.get(nameOf({ namespace, name }), () => this.job.cluster.volumes.behindClaim(namespace, name));
}
