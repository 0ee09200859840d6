import { randomUUID } from "node:crypto";
import { systemClock } from "../../src/base/clock.ts";
import type { ApiRequest } from "../../src/kubernetes/transport.ts";
import { createAuthority } from "./certificates.ts";
import { Client } from "./client.ts";
import type { AuditEntry, Cluster } from "./cluster.ts";
import { MemoryCluster } from "./memory/cluster.ts";
import { parsePath } from "./memory/kinds.ts";
import { serveCluster } from "./memory/server.ts";

const VERBS = { POST: "create", PUT: "update", PATCH: "patch", DELETE: "delete" };
const OPERATOR = { username: "operator", groups: ["system:masters"] };

/** The in-memory cluster in real time and behind HTTPS, to take the place of the real control plane. */
export async function startMemoryPlane(): Promise<Cluster> {
  const memory = new MemoryCluster({ clock: systemClock });
  const authority = await createAuthority();
  const audit: AuditEntry[] = [];
  const server = await serveCluster(memory, {
    authority,
    authenticate: (token) => (token === cluster.operatorToken ? OPERATOR : cluster.authenticate(token)),
    onRequest: (request, { username }, status) =>
      audit.push({ username, status, time: Date.now(), ...describe(request) }),
  });
  const cluster: Cluster = {
    kind: "memory",
    version: "in memory",
    url: server.url,
    ca: server.ca,
    authority,
    client: new Client(memory, systemClock),
    operatorToken: randomUUID(),
    authenticate: () => undefined,
    takeAudit: () => audit.splice(0),
    async stop() {
      memory.stop();
      await server.close();
    },
  };
  return cluster;
}

function describe({ method, path, query }: ApiRequest) {
  const route = parsePath(path);
  const uri = `${path}?${new URLSearchParams(query)}`;
  if (!route) return { verb: method.toLowerCase(), uri };
  const { group, plural, subresource, namespace, name } = route;
  const verb = VERBS[method] ?? (query?.watch ? "watch" : name ? "get" : "list");
  return { verb, apiGroup: group, resource: [plural, subresource].filter(Boolean).join("/"), namespace, name, uri };
}
