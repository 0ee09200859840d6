import type { V1PersistentVolumeClaim, V1VolumeAttachment } from "@kubernetes/client-node";
import type { Attachment, Cluster } from "../model/cluster.ts";
import { type Client, path, type Wire } from "./client.ts";
import type { Follower } from "./live.ts";

const toAttachment = ({ spec }: Wire<V1VolumeAttachment>): Attachment => ({
  node: spec.nodeName,
  volume: spec.source.persistentVolumeName,
});

export const createVolumes = (client: Client, follower: Follower): Cluster["volumes"] => ({
  /** Those of all nodes: the API has no selector for one. A Node's own list would not do, as it is cut before the detach. */
  followAttachments: (scope) =>
    follower.follow({ path: "/apis/storage.k8s.io/v1/volumeattachments", view: toAttachment }, scope),
  async behindClaim(namespace, claim) {
    const at = path`/api/v1/namespaces/${namespace}/persistentvolumeclaims/${claim}`;
    return (await client.object<Wire<V1PersistentVolumeClaim>>({ method: "GET", path: at }, 404))?.spec?.volumeName;
  },
});
