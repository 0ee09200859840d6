import { SECOND } from "../base/clock.ts";
import { NoAnswer, readAnswer, toOutgoing } from "./https/messages.ts";
import { Pool, type Server } from "./https/pool.ts";
import { RequestGate } from "./https/request-gate.ts";
import type { ApiRequest, ApiResponse, Transport, WatchEvent, WatchStream } from "./transport.ts";

export interface Access extends Server {
  token(): Promise<string | undefined>;
}

interface Connection {
  access: Access;
  pool: Pool;
  loadedAt: number;
}

type OnEvent = (event: WatchEvent) => void;

const FEW_AT_ONCE = 12;
/** A full node's, where they need no connection each. */
const EVICTIONS_AT_ONCE = 128;
const RELOAD_AFTER_FAILURE_MS = 5 * SECOND;

/** Kept-alive HTTPS with a timeout on everything. `load` runs again after a 401 or a failure to connect. */
export class HttpsTransport implements Transport {
  // Apart, so that a Lease renewal never queues behind a thousand evictions.
  private readonly evictions = new RequestGate(() =>
    this.pools.at(-1)?.multiplexed ? EVICTIONS_AT_ONCE : FEW_AT_ONCE,
  );
  private readonly others = new RequestGate(() => FEW_AT_ONCE);
  /** The last is the current one. */
  private pools: Pool[] = [];
  private connection: Promise<Connection> | undefined;
  /** Missing while it is being looked up. */
  private server: string | undefined;
  private readonly underWay = new Set<AbortController>();

  constructor(private readonly load: () => Promise<Access>) {}

  request(request: ApiRequest): Promise<ApiResponse> {
    const control = this.begin();
    return (request.path.endsWith("/eviction") ? this.evictions : this.others).pass(() =>
      this.exchange(request, control),
    );
  }

  watch(request: ApiRequest, onEvent: OnEvent): WatchStream {
    const control = this.begin();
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

  /** Ends all requests and closes the connections, which Lambda's freeze would kill. The transport stays usable. */
  disconnect(): void {
    const over = new Error("The invocation is over");
    for (const control of this.underWay) control.abort(over);
    for (const pool of this.pools) pool.close(over.message);
    this.pools = this.pools.slice(-1);
  }

  private silence(ms: number): string {
    const source = this.server ?? "where the cluster's address and credentials are kept";
    return `no answer within ${ms / SECOND} s from ${source}`;
  }

  private begin(): AbortController {
    const control = new AbortController();
    this.underWay.add(control);
    return control;
  }

  private connect(): Promise<Connection> {
    if (this.connection) return this.connection;
    this.server = undefined;
    const connection = this.load().then((access) => {
      this.server = new URL(access.server).origin;
      const current = this.pools.at(-1);
      const pool = current?.serves(access) ? current : new Pool(access);
      if (pool !== current) this.pools.push(pool);
      return { access, pool, loadedAt: Date.now() };
    });
    this.connection = connection;
    connection.catch(() => this.forget(connection));
    return connection;
  }

  private forget(connection: Promise<Connection>): void {
    if (this.connection === connection) this.connection = undefined;
  }

  private async exchange(request: ApiRequest, control: AbortController, onEvent?: OnEvent): Promise<ApiResponse> {
    const { signal } = control;
    const { timeoutMs } = request;
    const timer = setTimeout(() => control.abort(new NoAnswer(this.silence(timeoutMs))), timeoutMs);
    // On a seventh of a processor, a list of large objects takes longer than any timeout, and is none the worse for it.
    const shrink = request.shrink && ((item: unknown) => timer.refresh() && request.shrink?.(item));
    const attempt = (): Promise<ApiResponse> => this.attempt({ ...request, shrink }, signal, onEvent);
    try {
      signal.throwIfAborted();
      const aborted = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
      const answered = attempt().then((response) => (response.status === 401 ? attempt() : response));
      return await Promise.race([answered, aborted]);
    } finally {
      clearTimeout(timer);
      this.underWay.delete(control);
    }
  }

  private async attempt(request: ApiRequest, signal: AbortSignal, onEvent?: OnEvent): Promise<ApiResponse> {
    const pending = this.connect();
    const { access, pool, loadedAt } = await pending;
    try {
      const outgoing = { ...toOutgoing(access.server, await access.token(), request), signal };
      signal.throwIfAborted();
      const response = await readAnswer(await pool.send(outgoing), onEvent, request.shrink);
      if (response.status === 401) this.forget(pending);
      return response;
    } catch (error) {
      // The CA may have been rotated, or the cluster rebuilt at another address.
      const stale = Date.now() - loadedAt > RELOAD_AFTER_FAILURE_MS;
      const code = String((error as NodeJS.ErrnoException).code);
      if (stale && /CERT|SIGNATURE|ISSUER|SSL|TLS|ENOTFOUND|ECONNREFUSED/.test(code)) this.forget(pending);
      throw error;
    }
  }
}
