import type { V1Lease } from "@kubernetes/client-node";
import { SECOND } from "../base/clock.ts";
import type { Cluster } from "../model/cluster.ts";
import { type LeaseKind, type LeaseView, NAMESPACE } from "../model/lease.ts";
import { type Client, type Collection, fieldValue, microTime, path, timeOf, type Wire } from "./client.ts";
import type { Follower } from "./live.ts";

const KIND_LABEL = "node-drainer/kind";
const RECORD_ANNOTATION = "node-drainer/record";
const LEASES = `/apis/coordination.k8s.io/v1/namespaces/${NAMESPACE}/leases`;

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
export const createLeases = (client: Client, follower: Follower): Cluster["leases"] => ({
  all: () => client.list(leases({ labelSelector: KIND_LABEL })),
  followKind: (kind, scope) => follower.follow(leases({ labelSelector: `${KIND_LABEL}=${kind}` }), scope),
  followNamed: (name, scope) => follower.follow(leases({ fieldSelector: `metadata.name=${fieldValue(name)}` }), scope),
  async named(name) {
    const raw = await client.object<Wire<V1Lease>>({ method: "GET", path: LEASES + path`/${name}` }, 404);
    return raw && toLease(raw);
  },
  async write(content, seen) {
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
      ? await client.object<Wire<V1Lease>>({ method: "PUT", path: LEASES + path`/${name}`, body }, 404, 409)
      : await client.object<Wire<V1Lease>>({ method: "POST", path: LEASES, body }, 409);
    return raw && toLease(raw);
  },
  async remove({ name, uid, version }) {
    const body = { preconditions: { uid, resourceVersion: version } };
    return !!(await client.object({ method: "DELETE", path: LEASES + path`/${name}`, body }, 404, 409));
  },
});
