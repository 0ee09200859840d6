import { Agent, request } from "node:https";
import { isIP } from "node:net";
import { type ConnectionOptions, createSecureContext } from "node:tls";
import { SECOND } from "../../base/clock.ts";
import { Http2Connection } from "./http2-connection.ts";
import { type Incoming, NoAnswer, type Outgoing } from "./messages.ts";

/** Certificates and keys are PEM. */
export interface Server {
  server: string;
  serverName?: string;
  ca?: string;
  cert?: string;
  key?: string;
}

const MAX_REFUSALS = 5;

const identityOf = ({ server, serverName, ca, cert, key }: Server): string =>
  JSON.stringify([server, serverName, ca, cert, key]);

/**
 * The connections to one server. A TLS handshake costs more than several evictions, so requests share an HTTP/2
 * connection. A proxy that does not offer it gets kept-alive HTTP/1.1.
 */
export class Pool {
  /** Unknown until the first connection is made. */
  multiplexed: boolean | undefined;
  private readonly identity: string;
  private readonly tls: ConnectionOptions;
  private readonly agent: Agent;
  private readonly connections = new Set<Http2Connection>();

  constructor(target: Server) {
    const { server, serverName, ca, cert, key } = target;
    this.identity = identityOf(target);
    const { hostname, port } = new URL(server);
    const host = hostname.replace(/^\[|\]$/g, "");
    const trust = {
      // As for kubectl, a certificate that the kubeconfig names is trusted even if it is no root.
      secureContext: createSecureContext({ ca, cert, key, allowPartialTrustChain: ca !== undefined }),
      servername: serverName ?? (isIP(host) ? undefined : host),
      // Stated, so that NODE_TLS_REJECT_UNAUTHORIZED cannot turn verification off.
      rejectUnauthorized: true,
    };
    this.tls = { ...trust, host, port: Number(port || 443) };
    this.agent = new Agent({ ...trust, keepAlive: true, keepAliveMsecs: 15 * SECOND, timeout: 45 * SECOND });
  }

  serves(target: Server): boolean {
    return this.identity === identityOf(target);
  }

  async send(outgoing: Outgoing): Promise<Incoming> {
    const { signal, url } = outgoing;
    let connection: Http2Connection | undefined;
    // It may lead to the one sick server of several, which still answers pings.
    signal.addEventListener("abort", () => signal.reason instanceof NoAnswer && connection?.retire());
    for (let refusals = 0; this.multiplexed !== false; ) {
      signal.throwIfAborted();
      if (refusals === MAX_REFUSALS) throw new Error("the server keeps turning the request away unread");
      connection = [...this.connections].find(({ usable, full }) => usable && !full) ?? this.open(url);
      const state = await connection.ready;
      signal.throwIfAborted();
      if (state !== "retired") this.multiplexed = state === "http2";
      if (state !== "http2" || connection.full) continue;
      const incoming = await connection.send(outgoing);
      if (incoming) return incoming;
      refusals++;
    }
    return this.sendOverHttp1(outgoing);
  }

  /** The pool stays usable. */
  close(why: string): void {
    this.agent.destroy();
    for (const connection of this.connections) connection.close(why);
  }

  private open({ origin }: URL): Http2Connection {
    const connection = new Http2Connection(origin, this.tls, () => this.connections.delete(connection));
    this.connections.add(connection);
    return connection;
  }

  private sendOverHttp1({ method, url, headers, body, signal }: Outgoing): Promise<Incoming> {
    return new Promise((resolve, reject) => {
      request(url, { method, agent: this.agent, headers, signal })
        .on("response", (answer) =>
          resolve({
            status: answer.statusCode ?? 0,
            headers: answer.headers,
            body: answer,
            wasCut: () => !answer.complete,
          }),
        )
        .on("error", reject)
        .end(body);
    });
  }
}
