import { systemClock } from "../../src/base/clock.ts";
import { Client } from "../sandbox/client.ts";
import { httpsTransport } from "../sandbox/https-transport.ts";

const ENOUGH = Symbol("ends a watch");
let client: Client;

const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === "Ready" && status === "True");

/**
 * The least that any drain of one workload must do: cordon, evict the moment a budget allows, keep one replica until
 * another is Ready elsewhere, and see the pods go. It checks nothing.
 */
export async function handler({ node, ...access }) {
  client ??= new Client(httpsTransport(access), systemClock);
  const stops = [];
  const left = new Set();
  const waiting = [];

  const evict = ({ metadata: { name, namespace } }) =>
    client.create(`/api/v1/namespaces/${namespace}/pods/${name}/eviction`, {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name, namespace },
    });
  const evictNext = () => {
    const pod = waiting.shift();
    if (pod) evict(pod).catch(() => waiting.unshift(pod));
  };

  const onNode = { fieldSelector: `spec.nodeName=${node}` };
  const [pods, budgets] = await Promise.all([
    client.transport
      .request({ method: "GET", path: "/api/v1/pods", query: onNode, timeoutMs: 30_000 })
      .then(({ body }) => body),
    client.get("/apis/policy/v1/poddisruptionbudgets"),
    client.patch(`/api/v1/nodes/${node}`, { spec: { unschedulable: true } }),
  ]);
  // A busy API server ends a watch that falls behind.
  const watch = (path: string, from, query: object, onEvent) => {
    let latest = from;
    let done = false;
    const { resourceVersion } = from.metadata;
    const { ended, stop } = client.transport.watch(
      { method: "GET", path, query: { ...query, watch: "true", resourceVersion }, timeoutMs: 600_000 },
      (event) => {
        latest = event.object;
        if (done || onEvent(event) !== ENOUGH) return;
        done = true;
        stop();
      },
    );
    stops.push(stop);
    void ended.then(() => left.size > 0 && !done && watch(path, latest, query, onEvent));
  };

  for (const pod of pods.items) left.add(pod.metadata.uid);
  await new Promise((resolve, reject) => {
    watch("/api/v1/pods", pods, onNode, ({ type, object }) => {
      if (type === "DELETED" && left.delete(object.metadata.uid) && left.size === 0) resolve(undefined);
    });
    if (budgets.items.length === 0) {
      const [last, ...others] = pods.items;
      watch("/api/v1/pods", pods, { fieldSelector: `spec.nodeName!=${node},status.phase=Running` }, ({ object }) => {
        if (!isReady(object)) return undefined;
        evict(last).catch(reject);
        return ENOUGH;
      });
      return void Promise.all(others.map(evict)).catch(reject);
    }
    waiting.push(...pods.items);
    watch(
      "/apis/policy/v1/poddisruptionbudgets",
      budgets,
      {},
      ({ object }) => object.status.disruptionsAllowed > 0 && evictNext(),
    );
    evictNext();
  });
  for (const stop of stops) stop();
}
