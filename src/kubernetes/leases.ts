import type { V1Lease } from "@kubernetes/client-node";
import { SECOND } from "../base/clock.ts";
import type { Scope } from "../base/scope.ts";
import { type Client, type Collection, fieldValue, microTime, path, timeOf, type Wire } from "./client.ts";
import type { Follower, Live } from "./live.ts";

export const NAMESPACE = "node-drainer";
const KIND_LABEL = "node-drainer/kind";
const RECORD_ANNOTATION = "node-drainer/record";
const LEASES = `/apis/coordination.k8s.io/v1/namespaces/${NAMESPACE}/leases`;

export type LeaseKind = "instance" | "turn" | "cordon" | "group";

export interface LeaseContent {
  name: string;
  kind: LeaseKind;
  holder?: string;
  renewedAt: number;
  durationMs?: number;
  /** Our annotation, unparsed. */
  record?: string;
}

export type LeaseView = LeaseContent & { uid: string; version: string };

export const isHeld = ({ holder, renewedAt, durationMs = 0 }: LeaseContent, now: number): boolean =>
  !!holder && now < renewedAt + durationMs;

const toLease = ({ metadata = {}, spec = {} }: Wire<V1Lease>): LeaseView => ({
  name: metadata.name ?? "",
  uid: metadata.uid ?? "",
  version: metadata.resourceVersion ?? "",
  kind: metadata.labels?.[KIND_LABEL] as LeaseKind,
  holder: spec.holderIdentity || undefined,
  renewedAt: timeOf(spec.renewTime) ?? 0,
  durationMs: spec.leaseDurationSeconds && spec.leaseDurationSeconds * SECOND,
  record: metadata.annotations?.[RECORD_ANNOTATION],
});

const leases = (query: Record<string, string>): Collection<Wire<V1Lease>, LeaseView> => ({
  path: LEASES,
  query,
  view: toLease,
});

/** The Leases in our own namespace: all the state that is not on a node. */
export class Leases {
  private readonly client: Client;
  private readonly follower: Follower;

  constructor(client: Client, follower: Follower) {
    this.client = client;
    this.follower = follower;
  }

  all(): Promise<LeaseView[]> {
    return this.client.list(leases({ labelSelector: KIND_LABEL }));
  }

  followKind(kind: LeaseKind, scope: Scope): Live<LeaseView> {
    return this.follower.follow(leases({ labelSelector: `${KIND_LABEL}=${kind}` }), scope);
  }

  followNamed(name: string, scope: Scope): Live<LeaseView> {
    return this.follower.follow(leases({ fieldSelector: `metadata.name=${fieldValue(name)}` }), scope);
  }

  async named(name: string): Promise<LeaseView | undefined> {
    const raw = await this.client.object<Wire<V1Lease>>({ method: "GET", path: LEASES + path`/${name}` }, 404);
    return raw && toLease(raw);
  }

  /** Creates the Lease, or replaces `seen`. `undefined` if someone else wrote first. */
  async write(content: LeaseContent, seen?: LeaseView): Promise<LeaseView | undefined> {
    const { name, kind, holder, renewedAt, durationMs, record } = content;
    const body = {
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      metadata: {
        name,
        namespace: NAMESPACE,
        ...(seen && { uid: seen.uid, resourceVersion: seen.version }),
        labels: { [KIND_LABEL]: kind },
        ...(record && { annotations: { [RECORD_ANNOTATION]: record } }),
      },
      spec: {
        renewTime: microTime(renewedAt),
        ...(holder && { holderIdentity: holder }),
        ...(durationMs && { leaseDurationSeconds: durationMs / SECOND }),
      },
    };
    const raw = seen
      ? await this.client.object<Wire<V1Lease>>({ method: "PUT", path: LEASES + path`/${name}`, body }, 404, 409)
      : await this.client.object<Wire<V1Lease>>({ method: "POST", path: LEASES, body }, 409);
    return raw && toLease(raw);
  }

  /** False if it has changed or gone since it was seen. */
  async remove({ name, uid, version }: LeaseView): Promise<boolean> {
    const body = { preconditions: { uid, resourceVersion: version } };
    return !!(await this.client.object({ method: "DELETE", path: LEASES + path`/${name}`, body }, 404, 409));
  }
}
