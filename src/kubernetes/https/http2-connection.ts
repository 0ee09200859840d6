import { type ClientHttp2Session, connect, constants } from "node:http2";
import { type ConnectionOptions, type TLSSocket, connect as tlsConnect } from "node:tls";
import { SECOND } from "../../base/clock.ts";
import type { Incoming, Outgoing } from "./messages.ts";

const PING_EVERY_MS = 3 * SECOND;
/** Not a time, so that a starved process does not blame the connection. */
const MAX_UNANSWERED_PINGS = 6;
/** With the protocol's 64 kB, a long list would wait for a round trip again and again. */
const WINDOW_BYTES = 4 * 1024 * 1024;
/** Node.js 24 takes about a thousand frames for streams that it has cancelled as an attack, and reads no further. */
const MAX_CANCELLED_STREAMS = 64;

/** One connection for many requests at once. As they all depend on it, it is pinged, and dropped once it is silent. */
export class Http2Connection {
  /** Resolves once the server has said what it speaks, and how many requests it takes. */
  readonly ready: Promise<"http2" | "http1" | "retired">;
  private readonly socket: TLSSocket;
  private session: ClientHttp2Session | undefined;
  private streams = 0;
  private maxStreams = 1;
  private cancelled = 0;
  private retired = false;
  private lastServedStream = Number.POSITIVE_INFINITY;

  constructor(origin: string, tls: ConnectionOptions, onClose: () => void) {
    this.socket = tlsConnect({ ...tls, ALPNProtocols: ["h2", "http/1.1"] }).unref();
    this.ready = new Promise((resolve, reject) => {
      const fail = (error: Error): void => (this.retired ? resolve("retired") : reject(error));
      this.socket.on("error", fail).once("close", () => fail(new Error("the connection was closed")));
      this.socket.once("secureConnect", () => {
        if (this.socket.alpnProtocol !== "h2") {
          resolve("http1");
          this.socket.destroy();
          return;
        }
        const session = this.startSession(origin);
        session.on("error", fail).once("remoteSettings", () => resolve("http2"));
      });
    });
    this.socket.once("close", onClose);
    this.dropWhenSilent(origin);
  }

  get usable(): boolean {
    return !this.retired && !this.socket.destroyed && !this.session?.closed && !this.session?.destroyed;
  }

  /** Past the server's limit, requests would queue behind watches that never end. */
  get full(): boolean {
    return this.streams >= this.maxStreams;
  }

  /** Takes no more requests, and closes after the last. */
  retire(): void {
    this.retired = true;
    this.closeIfDone();
  }

  /** `undefined` if the server is known not to have acted on the request, so that it can be sent again. */
  send({ method, url, headers, body, signal }: Outgoing): Promise<Incoming | undefined> {
    if (!this.session || !this.usable) return Promise.resolve(undefined);
    const target = { ":method": method, ":authority": url.host, ":path": url.pathname + url.search };
    const stream = this.session.request({ ...target, ...headers }, { signal, endStream: !body });
    if (body) stream.end(body);
    this.streams++;
    stream.once("close", () => {
      this.streams--;
      if (signal.aborted && ++this.cancelled >= MAX_CANCELLED_STREAMS) this.retire();
      this.closeIfDone();
    });
    const id = stream.id ?? 0;
    return new Promise((resolve, reject) => {
      let failure: unknown;
      stream.on("error", (error) => {
        failure = error;
      });
      const closedUnanswered = (): void => {
        if (stream.rstCode === constants.NGHTTP2_REFUSED_STREAM || id > this.lastServedStream) resolve(undefined);
        else reject(failure ?? new Error("the connection was closed"));
      };
      stream.once("close", closedUnanswered).once("response", (head) => {
        stream.off("close", closedUnanswered);
        resolve({ status: head[":status"] ?? 0, headers: head, body: stream, wasCut: () => !!stream.rstCode });
      });
    });
  }

  close(why: string): void {
    // Without an error, Node.js would end each answer as though it were whole.
    (this.session ?? this.socket).destroy(new Error(why));
    this.socket.destroy();
  }

  private startSession(origin: string): ClientHttp2Session {
    const settings = { enablePush: false, initialWindowSize: WINDOW_BYTES };
    const session = connect(origin, { createConnection: () => this.socket, settings });
    this.session = session;
    session.setLocalWindowSize(WINDOW_BYTES);
    session.on("remoteSettings", ({ maxConcurrentStreams = 1 }) => {
      this.maxStreams = Math.max(1, maxConcurrentStreams);
    });
    session.on("goaway", (_code, lastStream) => {
      this.lastServedStream = lastStream;
    });
    return session;
  }

  private closeIfDone(): void {
    if (this.retired && this.streams === 0) this.close("the connection was given up");
  }

  /**
   * Only an answered ping counts: after a protocol error Node.js reads on, but tells nobody and ignores what comes.
   * After a GOAWAY it sends no pings, so the watches that are left break, and move to a new connection.
   */
  private dropWhenSilent(origin: string): void {
    let unanswered = 0;
    const answered = (error: Error | null): void => {
      if (!error) unanswered = 0;
    };
    const check = (): void => {
      if (++unanswered >= MAX_UNANSWERED_PINGS) this.close(`the connection to ${origin} is silent`);
      else if (unanswered > 1) this.retire();
      if (!this.session?.destroyed) this.session?.ping(answered);
    };
    const timer = setInterval(check, PING_EVERY_MS).unref();
    this.socket.once("close", () => clearInterval(timer));
  }
}
