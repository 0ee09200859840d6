import type { V1PersistentVolumeClaim, V1VolumeAttachment } from "@kubernetes/client-node";
import type { Attachment, Cluster } from "../model/cluster.ts";
import { type Client, path, timeOf, type Wire } from "./client.ts";
import type { Follower } from "./live.ts";

const toAttachment = ({ metadata, spec }: Wire<V1VolumeAttachment>): Attachment => ({
  node: spec.nodeName,
  volume: spec.source.persistentVolumeName,
  detachingSince: timeOf(metadata?.deletionTimestamp),
});

function readClaim(client: Client, namespace: string, claim: string) {
  const at = path`/api/v1/namespaces/${namespace}/persistentvolumeclaims/${claim}`;
  return client.object<Wire<V1PersistentVolumeClaim>>({ method: "GET", path: at }, 404);
}

export const createVolumes = (client: Client, follower: Follower): Cluster["volumes"] => ({
  /** Those of all nodes: the API has no selector for one. A Node's own list would not do, as it is cut before the detach. */
  followAttachments: (scope) =>
    follower.follow({ path: "/apis/storage.k8s.io/v1/volumeattachments", view: toAttachment }, scope),
  behindClaim: async (namespace, claim) => (await readClaim(client, namespace, claim))?.spec?.volumeName,
  async isExclusive(namespace, claim) {
    const modes = (await readClaim(client, namespace, claim))?.spec?.accessModes;
    return !!modes && !modes.some((mode) => mode.endsWith("Many"));
  },
  async provisionerOf(namespace, claim) {
    const annotations = (await readClaim(client, namespace, claim))?.metadata?.annotations ?? {};
    return (
      annotations["volume.kubernetes.io/storage-provisioner"] ??
      annotations["volume.beta.kubernetes.io/storage-provisioner"]
    );
  },
});
