import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { SECOND } from "../runtime/clock.ts";
import { type Incoming, NoAnswer, type Outgoing } from "./https/messages.ts";
import { Pool, type Server } from "./https/pool.ts";
import { RequestGate } from "./https/request-gate.ts";
import type { ApiRequest, ApiResponse, Transport, WatchEvent, WatchStream } from "./transport.ts";
import { watchStreamParser } from "./watch-stream.ts";

export interface Access extends Server {
  token(): Promise<string | undefined>;
}

interface Connection {
  access: Access;
  pool: Pool;
  loadedAt: number;
}

const FEW_AT_ONCE = 12;
/** A full node's, where they need no connection each. The API server's default queues hold 300 for one user. */
const EVICTIONS_AT_ONCE = 128;
const OVER = "The invocation is over";
const MAX_ANSWER_BYTES = 64 * 1024 * 1024;
const RELOAD_AFTER_FAILURE_MS = 5 * SECOND;
const METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/** Kept-alive HTTPS with a timeout on everything. `load` runs again after a 401 or a failure to connect. */
export class HttpsTransport implements Transport {
  private readonly load: () => Promise<Access>;
  // Apart, so that a Lease renewal never queues behind a thousand evictions.
  private readonly evictions = new RequestGate(() =>
    this.pools.at(-1)?.multiplexed ? EVICTIONS_AT_ONCE : FEW_AT_ONCE,
  );
  private readonly others = new RequestGate(() => FEW_AT_ONCE);
  /** The last is the current one. */
  private pools: Pool[] = [];
  private connection: Promise<Connection> | undefined;
  private disconnects = 0;

  constructor(load: () => Promise<Access>) {
    this.load = load;
  }

  request(request: ApiRequest): Promise<ApiResponse> {
    const disconnects = this.disconnects;
    const send = async (): Promise<ApiResponse> => {
      if (disconnects !== this.disconnects) throw new Error(OVER);
      return this.exchange(request, new AbortController());
    };
    return (request.path.endsWith("/eviction") ? this.evictions : this.others).pass(send);
  }

  watch(request: ApiRequest, onEvent: (event: WatchEvent) => void): WatchStream {
    const control = new AbortController();
    let stopped = false;
    const ended = this.exchange(request, control, onEvent).catch((error: unknown) => {
      if (!stopped) throw error;
      return { status: 200, body: undefined };
    });
    const stop = (): void => {
      stopped = true;
      control.abort();
    };
    return { ended, stop };
  }

  /** Closes kept connections, which would be dead after Lambda has frozen the process. The transport stays usable. */
  disconnect(): void {
    this.disconnects++;
    for (const pool of this.pools) pool.close(OVER);
    this.pools = this.pools.slice(-1);
  }

  private connect(): Promise<Connection> {
    if (this.connection) return this.connection;
    const connection = this.load().then((access) => {
      const pool = new Pool(access);
      this.pools.push(pool);
      return { access, pool, loadedAt: Date.now() };
    });
    this.connection = connection;
    connection.catch(() => this.forget(connection));
    return connection;
  }

  private forget(connection: Promise<Connection>): void {
    if (this.connection === connection) this.connection = undefined;
  }

  private async exchange(
    request: ApiRequest,
    control: AbortController,
    onEvent?: (event: WatchEvent) => void,
  ): Promise<ApiResponse> {
    const { disconnects } = this;
    let timer: NodeJS.Timeout | undefined;
    const timedOut = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        const error = new NoAnswer(`no answer within ${request.timeoutMs / SECOND} s`);
        reject(error);
        control.abort(error);
      }, request.timeoutMs);
    });
    const attempt = async (): Promise<ApiResponse> => {
      const pending = this.connect();
      const { access, pool, loadedAt } = await pending;
      try {
        const outgoing = { ...toOutgoing(access.server, await access.token(), request), signal: control.signal };
        if (disconnects !== this.disconnects) throw new Error(OVER);
        const response = await read(await pool.send(outgoing), onEvent);
        if (response.status === 401) this.forget(pending);
        return response;
      } catch (error) {
        // The CA may have been rotated, or the cluster rebuilt at another address.
        const stale = Date.now() - loadedAt > RELOAD_AFTER_FAILURE_MS;
        const code = (error as NodeJS.ErrnoException).code ?? "";
        if (stale && /CERT|SIGNATURE|ISSUER|SSL|TLS|ENOTFOUND|ECONNREFUSED/.test(code)) this.forget(pending);
        throw error;
      }
    };
    try {
      const answered = attempt().then((response) => (response.status === 401 ? attempt() : response));
      return await Promise.race([answered, timedOut]);
    } finally {
      clearTimeout(timer);
    }
  }
}

function toOutgoing(server: string, token: string | undefined, request: ApiRequest): Omit<Outgoing, "signal"> {
  const query = new URLSearchParams(request.query).toString();
  const url = new URL(`${server.replace(/\/+$/, "")}${request.path}${query ? `?${query}` : ""}`);
  const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
  const headers = {
    accept: request.metadataOnly ? METADATA_ONLY : "application/json",
    "user-agent": "node-drainer",
    ...(!request.query?.watch && { "accept-encoding": "gzip" }),
    ...(token && { authorization: `Bearer ${token}` }),
    ...(body && {
      "content-type": request.method === "PATCH" ? "application/merge-patch+json" : "application/json",
      "content-length": body.length,
    }),
  };
  return { method: request.method, url, headers, body };
}

async function read(incoming: Incoming, onEvent?: (event: WatchEvent) => void): Promise<ApiResponse> {
  const { status, headers, body } = incoming;
  const zipped = headers["content-encoding"] === "gzip";
  const stream: Readable = zipped ? pipeline(body, createGunzip({ chunkSize: 256 * 1024 }), () => {}) : body;
  const chunks: Buffer[] = [];
  let size = 0;
  const collect = (chunk: Buffer): void => {
    size += chunk.length;
    if (size > MAX_ANSWER_BYTES) throw new Error(`the answer is larger than ${MAX_ANSWER_BYTES} bytes`);
    chunks.push(chunk);
  };
  const take = onEvent && status === 200 ? watchStreamParser(onEvent) : collect;
  for await (const chunk of stream) take(chunk);
  if (incoming.wasCut()) throw new Error("the answer was cut short");
  if (take !== collect) return { status, body: undefined };
  const retryAfterSeconds = Number(headers["retry-after"]) || undefined;
  return { status, body: jsonOrText(Buffer.concat(chunks, size).toString()), retryAfterSeconds };
}

function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
