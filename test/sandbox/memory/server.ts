import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import type { ApiRequest, ApiResponse } from "../../../src/kubernetes/transport.ts";
import { createAuthority } from "../certificates.ts";
import { ADMIN, type MemoryCluster } from "./cluster.ts";
import type { User } from "./rbac.ts";
import { badRequest, Refusal } from "./status.ts";

const NO_CLIENT_TIMEOUT_MS = 2 ** 31 - 1;
const JSON_TYPE = { "content-type": "application/json" };

export interface ServerOptions {
  /** Who a bearer token stands for. Without an answer the request gets 401. */
  authenticate?: (token: string) => Promise<User | undefined> | User | undefined;
  /** Signs the server's certificate. A client certificate from it is accepted in place of a token. */
  authority?: Awaited<ReturnType<typeof createAuthority>>;
  port?: number;
  /** Hears of each request that was answered, as an audit log would. */
  onRequest?: (request: ApiRequest, user: User, status: number) => void;
}

function reply(response: ServerResponse, { status, body, retryAfterSeconds }: ApiResponse) {
  const headers = typeof body === "string" ? { "content-type": "text/plain" } : JSON_TYPE;
  response.writeHead(status, { ...headers, ...(retryAfterSeconds && { "retry-after": retryAfterSeconds }) });
  response.end(typeof body === "string" ? body : JSON.stringify(body));
}

async function readRequest(incoming: IncomingMessage): Promise<ApiRequest> {
  const { pathname, searchParams } = new URL(incoming.url, "https://127.0.0.1");
  const sent = await text(incoming);
  if (incoming.method === "PATCH" && !incoming.headers["content-type"]?.startsWith("application/merge-patch+json")) {
    throw new Refusal(415, "UnsupportedMediaType", "the in-memory cluster knows only application/merge-patch+json");
  }
  try {
    return {
      method: incoming.method as ApiRequest["method"],
      path: pathname,
      query: Object.fromEntries(searchParams),
      body: sent ? JSON.parse(sent) : undefined,
      metadataOnly: incoming.headers.accept?.includes("as=PartialObjectMetadata"),
      asTable: incoming.headers.accept?.includes("as=Table"),
      timeoutMs: NO_CLIENT_TIMEOUT_MS,
    };
  } catch (error) {
    throw badRequest(`the body is not JSON: ${error.message}`);
  }
}

async function stream(cluster: MemoryCluster, request: ApiRequest, user: User, response: ServerResponse) {
  const watch = cluster.watch(request, (event) => response.write(`${JSON.stringify(event)}\n`), user);
  response.once("close", watch.stop);
  if (watch.refusal) throw watch.refusal;
  response.writeHead(200, JSON_TYPE).flushHeaders();
  const end = () => response.end();
  watch.ended.then(end, end);
}

/** Serves the cluster over HTTPS on loopback. */
export async function serveCluster(cluster: MemoryCluster, options: ServerOptions = {}) {
  const authority = options.authority ?? (await createAuthority());
  const adminToken = randomUUID();

  const identify = async ({ headers, socket }): Promise<User | undefined> => {
    // A resumed TLS session counts as authorized even without a client certificate.
    const subject = socket.authorized && socket.getPeerCertificate().subject;
    if (subject) return { username: subject.CN, groups: [subject.O ?? []].flat() };
    const token = /^Bearer (.+)$/.exec(headers.authorization ?? "")?.[1];
    return token === adminToken ? ADMIN : token && (await options.authenticate?.(token));
  };

  const handle = async (incoming: IncomingMessage, response: ServerResponse) => {
    const request = await readRequest(incoming);
    const known = await identify(incoming);
    if (!known) throw new Refusal(401, "Unauthorized", "Unauthorized");
    const user = { ...known, agent: incoming.headers["user-agent"]?.split("/")[0] };
    try {
      if (["true", "1"].includes(request.query.watch)) await stream(cluster, request, user, response);
      else reply(response, await cluster.request(request, user));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      reply(response, error);
    }
    options.onRequest?.(request, user, response.statusCode);
  };

  const tls = { ...(await authority.server()), ca: authority.ca, requestCert: true, rejectUnauthorized: false };
  const server = createServer({ ...tls, keepAliveTimeout: 90_000 }, (incoming, response) => {
    handle(incoming, response).catch((error) => {
      if (response.headersSent) response.destroy();
      else reply(response, error instanceof Refusal ? error : new Refusal(500, "InternalError", String(error)));
    });
  });
  await once(server.listen(options.port ?? 0, "127.0.0.1"), "listening");
  const { port } = server.address() as { port: number };

  return {
    url: `https://127.0.0.1:${port}`,
    port,
    ca: authority.ca,
    adminToken,
    dropConnections: () => server.closeAllConnections(),
    async close() {
      server.close();
      server.closeAllConnections();
      await once(server, "close");
    },
  };
}
