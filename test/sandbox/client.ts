import { type Clock, MINUTE, SECOND } from "../../src/base/clock.ts";
import type { ApiRequest, Transport, WatchStream } from "../../src/kubernetes/transport.ts";

const WATCH_SECONDS = 3600;

export class ApiError extends Error {
  status: number;
  constructor(request: string, status: number, body) {
    super(`${request}: ${status} ${body?.message ?? body}`);
    this.status = status;
  }
}

/** What the stand-ins and the tests need of a Kubernetes client. It shares no code with the product's. */
export class Client {
  readonly transport: Transport;
  readonly clock: Clock;

  constructor(transport: Transport, clock: Clock) {
    this.transport = transport;
    this.clock = clock;
  }

  /** `undefined` where there is no such object, as for `patch` and `delete`. */
  get = (path: string) => this.#send({ method: "GET", path }, [404]);
  list = async (path: string, query = {}) => (await this.#send({ method: "GET", path, query })).items;
  create = (path: string, body: object) => this.#send({ method: "POST", path, body });
  /** `undefined` where an object of that name is already there. */
  createIfAbsent = (path: string, body: object) => this.#send({ method: "POST", path, body }, [409]);
  patch = (path: string, body: object, query = {}) => this.#send({ method: "PATCH", path, body, query }, [404]);
  delete = (path: string, options?: object) => this.#send({ method: "DELETE", path, body: options }, [404]);

  /** Patches with what `edit` makes of the current object, again if someone else wrote in between. */
  async change(path: string, edit, query = {}) {
    for (;;) {
      const current = await this.get(path);
      const patch = current && edit(current);
      if (!patch) return current;
      const metadata = { ...patch.metadata, resourceVersion: current.metadata.resourceVersion };
      try {
        return await this.patch(path, { ...patch, metadata }, query);
      } catch (error) {
        if (error.status !== 409) throw error;
      }
    }
  }

  /** Reports each object and each change to it, through outages, until the returned function is called. */
  follow(path: string, query: object, report: (object, gone: boolean) => void): () => void {
    const known = new Map();
    let version: string | undefined;
    let stream: WatchStream | undefined;
    let cancelRetry = () => {};
    let stopped = false;

    const see = (object, gone: boolean) => {
      if (gone) known.delete(object.metadata.uid);
      else known.set(object.metadata.uid, object);
      if (!stopped) report(object, gone);
    };
    const relist = async () => {
      const list = await this.#send({ method: "GET", path, query: { ...query } });
      const present = new Set(list.items.map((item) => item.metadata.uid));
      for (const [uid, object] of known) if (!present.has(uid)) see(object, true);
      for (const item of list.items) see(item, false);
      version = list.metadata.resourceVersion;
    };
    const onEvent = ({ type, object }) => {
      version = type === "ERROR" ? undefined : object.metadata.resourceVersion;
      if (type === "ERROR") stream?.stop();
      else if (type !== "BOOKMARK") see(object, type === "DELETED");
    };
    const watch = async () => {
      if (!version) await relist();
      if (stopped) return;
      const watching = { ...query, watch: "true", resourceVersion: version, timeoutSeconds: `${WATCH_SECONDS}` };
      const timeoutMs = WATCH_SECONDS * SECOND + MINUTE;
      stream = this.transport.watch({ method: "GET", path, query: watching, timeoutMs }, onEvent);
      if ((await stream.ended).status === 410) version = undefined;
    };
    const keepWatching = (failures: number) => {
      const again = (failed: number) => {
        if (!stopped) cancelRetry = this.clock.after(backoff(failed), () => keepWatching(failed));
      };
      watch().then(
        () => again(0),
        () => again(failures + 1),
      );
    };

    keepWatching(0);
    return () => {
      stopped = true;
      cancelRetry();
      stream?.stop();
    };
  }

  async #send(request: Omit<ApiRequest, "timeoutMs">, meansNothing: number[] = []) {
    const { status, body } = await this.transport.request({ ...request, timeoutMs: 30 * SECOND });
    if (meansNothing.includes(status)) return undefined;
    if (status >= 300) throw new ApiError(`${request.method} ${request.path}`, status, body);
    return body;
  }
}

/** The kubelet's own pace: 200 ms, doubling up to 7 s. */
export const backoff = (failures: number) => Math.min(200 * 2 ** failures, 7 * SECOND);

/** A time as Kubernetes writes most of them: in whole seconds. */
export const kubeTime = (time: number) => new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
export const microTime = (time: number) => new Date(time).toISOString().replace("Z", "000Z");
