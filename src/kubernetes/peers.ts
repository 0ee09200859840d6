import type { V1Pod } from "@kubernetes/client-node";
import { type Clock, SECOND } from "../base/clock.ts";
import { sharedAfresh } from "../base/memo.ts";
import type { Cluster, PeerQuery } from "../model/cluster.ts";
import type { PodView } from "../model/pod.ts";
import { type Client, type Collection, fieldValue, path, type Wire, type WireObject } from "./client.ts";
import type { Follower } from "./live.ts";
import { MARKS_ANNOTATION, toNode } from "./nodes.ts";
import { toPod } from "./pods.ts";

const PAGE_SIZE = 100;

const podsLike = ({ namespace, notOn, label, values }: PeerQuery): Collection<Wire<V1Pod>, PodView> => ({
  path: path`/api/v1/namespaces/${namespace}/pods`,
  // The values are labels of pods, which the API server has checked, so they cannot break out of the selector.
  query: {
    ...(notOn && { fieldSelector: `spec.nodeName!=${fieldValue(notOn)}` }),
    ...(label && { labelSelector: `${label} in (${values})` }),
  },
  view: toPod,
});

export const createPeers = (client: Client, follower: Follower, clock: Clock): Cluster["peers"] => ({
  all: (query) => client.list(podsLike(query)),
  async firstPage(query) {
    const { items, more } = await client.snapshot({ ...podsLike(query), pageSize: PAGE_SIZE, firstPageOnly: true });
    return { pods: [...items.values()], more };
  },
  async unreadySince(time) {
    const view = (raw: Wire<V1Pod>): PodView[] => [toPod(raw)].filter((pod) => !pod.ready && pod.createdAt >= time);
    return (await client.list({ path: "/api/v1/pods", view })).flat();
  },
  follow: (query, scope) => follower.follow(podsLike(query), scope),
  someSchedulableNodes: sharedAfresh(clock, SECOND / 10, async () => {
    const query = { fieldSelector: "spec.unschedulable=false" };
    const { items, more } = await client.snapshot({
      path: "/api/v1/nodes",
      query,
      view: toNode,
      pageSize: 20,
      firstPageOnly: true,
    });
    return { nodes: [...items.values()], more };
  }),
  // A sweep's drains all ask. Of two that cordon and then look, one must see the other, so an earlier read will not do.
  cordonedNodes: sharedAfresh(clock, SECOND / 10, () =>
    client.list({
      path: "/api/v1/nodes",
      query: { fieldSelector: "spec.unschedulable=true" },
      metadataOnly: true,
      pageSize: 500,
      view: ({ metadata }: WireObject) => ({
        name: metadata?.name ?? "",
        marks: metadata?.annotations?.[MARKS_ANNOTATION],
      }),
    }),
  ),
});
