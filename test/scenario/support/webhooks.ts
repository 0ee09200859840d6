import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { apply } from "../../sandbox/manifests.ts";
import { until } from "../../sandbox/until.ts";
import type { World } from "./world.ts";

export async function listen(world: World, server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.onClose(() => server.close().closeAllConnections());
  return server.address().port;
}

/** A real admission webhook that refuses to evict the named pods, until the returned function is called. */
export async function refuseEvictions(world: World, statusByPod: Record<string, { code: number; message: string }>) {
  const { cluster, kube, namespace } = world;
  let refusing = true;
  const server = createServer(await cluster.authority.server(), async (incoming, outgoing) => {
    const { apiVersion, kind, request } = await json(incoming);
    const status = refusing ? statusByPod[request.name] : undefined;
    outgoing.setHeader("content-type", "application/json");
    outgoing.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed: !status, status } }));
  });
  const webhook = {
    name: "evictions.example.com",
    clientConfig: { url: `https://127.0.0.1:${await listen(world, server)}`, caBundle: btoa(cluster.ca) },
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods/eviction"] }],
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
  };
  const type = { apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingWebhookConfiguration" };
  await apply(kube, [{ ...type, metadata: { name: namespace }, webhooks: [webhook] }]);

  const [name] = Object.keys(statusByPod);
  const trial = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name }, deleteOptions: { dryRun: ["All"] } };
  const tryIt = () => kube.create(`/api/v1/namespaces/${namespace}/pods/${name}/eviction`, trial);
  await until("the webhook is in force", () =>
    tryIt().then(
      () => false,
      () => true,
    ),
  );
  return () => {
    refusing = false;
  };
}

/** A chat service's incoming webhook. It keeps what it is sent; with `hangs` it never answers. */
export async function chatWebhook(world: World, { hangs = false } = {}) {
  const texts: string[] = [];
  const server = createHttpServer(async (incoming, outgoing) => {
    texts.push((await json(incoming)).text);
    if (!hangs) outgoing.end("ok");
  });
  // Every scenario checks that "made-up-" is in no log line.
  return { url: `http://127.0.0.1:${await listen(world, server)}/services/made-up-secret`, texts };
}
