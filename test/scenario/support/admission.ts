import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { FUNCTION_USER, type Instance } from "../../sandbox/sandbox.ts";
import { until } from "../../sandbox/until.ts";
import { listen } from "./webhooks.ts";
import type { World } from "./world.ts";

const apiVersion = "admissionregistration.k8s.io/v1";
const DRY_RUN = { dryRun: "All" };
const writesTo = (...resources: string[]) => [
  { apiGroups: ["*"], apiVersions: ["*"], operations: ["CREATE", "UPDATE", "DELETE"], resources },
];

async function install(world: World, collection: string, object) {
  await world.kube.create(collection, { ...object, metadata: { name: world.namespace } });
  world.onClose(() => world.kube.delete(`${collection}/${world.namespace}`));
}

const tryNodeWrite = ({ kube }: World, { node }: Instance) =>
  kube.patch(`/api/v1/nodes/${node}`, { metadata: { annotations: { trial: "yes" } } }, DRY_RUN);

const tryCreate = ({ kube, namespace: name }: World, path: string) =>
  kube.transport.request({ method: "POST", path, query: DRY_RUN, body: { metadata: { name } }, timeoutMs: 30_000 });

/** It needs no Node, which may be gone by the end, and is not misled by the policy of the scenario before. */
async function isPolicyInForce(world: World) {
  const { body } = await tryCreate(world, "/api/v1/nodes");
  return JSON.stringify(body).includes(`ValidatingAdmissionPolicy '${world.namespace}'`);
}

/** Real webhooks that never answer the function's writes to `resource`, and are ignored after so many seconds each. */
export async function hangWebhooks(world: World, probe: Instance, resource: string, seconds: Record<string, number>) {
  const { cluster } = world;
  const asked = new Set<string>();
  const server = createServer(await cluster.authority.server(), async (incoming, outgoing) => {
    const { request, ...type } = await json(incoming);
    asked.add(incoming.url.split(/[/?]/)[1]);
    if (
      request.userInfo.username === FUNCTION_USER.username &&
      resource.endsWith(request.subResource || request.resource.resource)
    )
      return;
    outgoing.setHeader("content-type", "application/json");
    outgoing.end(JSON.stringify({ ...type, response: { uid: request.uid, allowed: true } }));
  });
  const port = await listen(world, server);
  for (const [phase, timeoutSeconds] of Object.entries(seconds)) {
    const webhook = {
      name: "hangs.example.com",
      clientConfig: { url: `https://127.0.0.1:${port}/${phase}`, caBundle: btoa(cluster.ca) },
      rules: writesTo(...new Set([resource, "nodes"])),
      ...{ admissionReviewVersions: ["v1"], sideEffects: "None", failurePolicy: "Ignore", timeoutSeconds },
    };
    await install(world, `/apis/${apiVersion}/${phase}webhookconfigurations`, { webhooks: [webhook] });
    await until("the webhook is in force", () => tryNodeWrite(world, probe).then(() => asked.has(phase)));
  }
}

/** A ValidatingAdmissionPolicy under which the function may change none of these parts of a Node. */
export async function freezeNodes(world: World, ...parts: string[]) {
  const unchanged = (part: string) =>
    `has(object.${part}) == has(oldObject.${part}) && (!has(object.${part}) || object.${part} == oldObject.${part})`;
  const spec = {
    matchConstraints: { resourceRules: [{ ...writesTo("nodes")[0], operations: ["CREATE", "UPDATE"] }] },
    validations: [
      { expression: "!request.dryRun" },
      ...parts.map((part) => ({
        expression: `request.userInfo.username != '${FUNCTION_USER.username}' || (${unchanged(part)})`,
        message: `${part} is frozen`,
      })),
    ],
  };
  await install(world, `/apis/${apiVersion}/validatingadmissionpolicies`, { spec });
  await install(world, `/apis/${apiVersion}/validatingadmissionpolicybindings`, {
    spec: { policyName: world.namespace, validationActions: ["Deny"] },
  });
  await until("the policy is in force", () => isPolicyInForce(world));
  // The next scenario gets the same control plane.
  return async () => {
    await world.kube.delete(`/apis/${apiVersion}/validatingadmissionpolicybindings/${world.namespace}`);
    await until("the policy is lifted", async () => !(await isPolicyInForce(world)));
  };
}

/** A ResourceQuota of no Leases in the function's namespace. */
export async function allowNoLeases(world: World) {
  const { kube, namespace: name } = world;
  const quotas = "/api/v1/namespaces/node-drainer/resourcequotas";
  const hard = { "count/leases.coordination.k8s.io": "0" };
  await install(world, quotas, { spec: { hard } });
  // Its controller does not run here.
  await kube.patch(`${quotas}/${name}/status`, { status: { hard, used: hard } });
  const path = "/apis/coordination.k8s.io/v1/namespaces/node-drainer/leases";
  await until("the quota is in force", async () => (await tryCreate(world, path)).status === 403);
}
