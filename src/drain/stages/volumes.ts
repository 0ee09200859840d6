import { MINUTE } from "../../base/clock.ts";
import { mapLimited } from "../../base/collections.ts";
import { Memo } from "../../base/memo.ts";
import { plannedWait } from "../../model/blocker.ts";
import type { Attachment, ClusterReader, Live } from "../../model/cluster.ts";
import type { NodeView } from "../../model/node.ts";
import { hasEnded, nameOf, type PodView } from "../../model/pod.ts";
import { marksOf } from "../../state/marks.ts";
import type { Needs } from "../../worker/job.ts";
import type { Stage } from "../stage.ts";

/** The volumes of pods that stay will never detach, so they do not count. */
async function awaited(
  attachments: readonly Attachment[],
  node: NodeView,
  staying: readonly PodView[],
  volumeOf: ClusterReader["volumes"]["behindClaim"],
): Promise<string[]> {
  const attached = attachments.flatMap((each) => (each.node === node.name && each.volume) || []);
  if (attached.length === 0) return [];
  const running = staying.filter((pod) => !hasEnded(pod) && !(pod.graceEndsAt && pod.containersEnded));
  const inUse = await Promise.all(running.flatMap((pod) => pod.claims.map((claim) => volumeOf(pod.namespace, claim))));
  return attached.filter((volume) => !inUse.includes(volume)).sort();
}

/** A volume that is still attached when the machine goes off costs its next pod six minutes. */
export const volumes: Stage = {
  reads: "The volumes",

  start({ cluster, clock, scope }: Needs<"cluster">) {
    let attachments: Live<Attachment> | undefined;
    const known = new Memo<string | undefined>(clock, 10 * MINUTE);
    const volumeOf = (namespace: string, name: string) =>
      known.get(nameOf({ namespace, name }), () => cluster.volumes.behindClaim(namespace, name));
    return {
      async afterEmpty({ node, terms, orphaned }, staying) {
        // A dead kubelet unmounts nothing; the sweep frees its volumes later.
        if (!marksOf(node).leaving?.volumes || terms.kubeletDead || orphaned) return [];
        attachments ??= cluster.volumes.followAttachments(scope);
        return (await awaited(await attachments.read(), node, staying, volumeOf)).map((subject) => ({
          kind: "volume",
          subject,
        }));
      },
    };
  },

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
    return attached.map((subject) => plannedWait({ kind: "volume", subject, claim: named.get(subject) }));
  },
};
