import type { V1PersistentVolumeClaim, V1VolumeAttachment } from "@kubernetes/client-node";
import type { Scope } from "../base/scope.ts";
import { type Client, path, type Wire } from "./client.ts";
import type { Follower, Live } from "./live.ts";

export interface Attachment {
  node: string;
  volume?: string;
}

const toAttachment = ({ spec }: Wire<V1VolumeAttachment>): Attachment => ({
  node: spec.nodeName,
  volume: spec.source.persistentVolumeName,
});

export class Volumes {
  private readonly client: Client;
  private readonly follower: Follower;

  constructor(client: Client, follower: Follower) {
    this.client = client;
    this.follower = follower;
  }

  /** Those of all nodes: the API has no selector for one. A Node's own list would not do, as it is cut before the detach. */
  followAttachments(scope: Scope): Live<Attachment> {
    return this.follower.follow({ path: "/apis/storage.k8s.io/v1/volumeattachments", view: toAttachment }, scope);
  }

  async behindClaim(namespace: string, claim: string): Promise<string | undefined> {
    const at = path`/api/v1/namespaces/${namespace}/persistentvolumeclaims/${claim}`;
    return (await this.client.object<Wire<V1PersistentVolumeClaim>>({ method: "GET", path: at }, 404))?.spec
      ?.volumeName;
  }
}
