import { isDeepStrictEqual } from "node:util";
import { backoff, MINUTE, SECOND } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import { Scope } from "../base/scope.ts";
import type { Live } from "../model/cluster.ts";
import { type Client, ClusterError, type Collection, succeeded, type WireObject } from "./client.ts";
import type { ApiRequest, WatchEvent } from "./transport.ts";

// Short, because this is also how long a silently dead watch can go unnoticed.
const WATCH_MS = 2 * MINUTE;

class Mirror<Raw extends WireObject, View> {
  readonly listeners = new Set<{ wake(): void }>();
  listedAt = Number.NEGATIVE_INFINITY;
  /** Of the latest list, which may be under way. */
  askedAt = Number.NEGATIVE_INFINITY;
  items!: Promise<Map<string, View>>;
  private run: Scope | undefined;
  /** What the listeners have been woken for. */
  private announced: Map<string, View> | undefined;

  constructor(
    private readonly client: Client,
    private readonly collection: Collection<Raw, View>,
  ) {
    this.restart();
  }

  restart(): void {
    this.stop();
    this.run = new Scope(this.client.clock);
    void this.follow(this.run);
  }

  stop(): void {
    this.run?.close();
  }

  private changed(): void {
    for (const listener of this.listeners) listener.wake();
  }

  private publish(items: Promise<Map<string, View>>): void {
    this.items = items;
    items.catch(() => {});
  }

  private async follow(run: Scope): Promise<void> {
    const { clock } = this.client;
    for (let failures = 0; !run.closed; ) {
      const askedAt = clock.now();
      this.askedAt = askedAt;
      const listed = this.client.snapshot(this.collection).then((snapshot) => {
        this.listedAt = Math.max(this.listedAt, askedAt);
        return snapshot;
      });
      this.publish(listed.then(({ items }) => items));
      try {
        const { items, version } = await listed;
        // A list with nothing new wakes nobody, or a step that lists and then waits would never rest.
        if (!isDeepStrictEqual(items, this.announced)) this.changed();
        if (!run.closed) this.announced = items;
        await this.watch(run, items, version);
      } catch (error) {
        if (run.closed) return;
        failures = clock.now() - askedAt > 30 * SECOND ? 1 : failures + 1;
        // One dropped or expired watch is routine, and a new list mends it at once.
        if (failures === 1 && this.listedAt >= askedAt) continue;
        // A list that works while its watch is refused is still good enough to poll.
        if (this.listedAt < askedAt) this.publish(Promise.reject(error));
        this.announced = undefined;
        this.changed();
        await run.waitUntil(clock.now() + backoff(failures, SECOND / 4, 10 * SECOND));
      }
    }
  }

  /** Resumes after each clean end, until the run is over. */
  private async watch(run: Scope, items: Map<string, View>, from: string): Promise<void> {
    const { clock, transport } = this.client;
    let resourceVersion = from;
    while (!run.closed) {
      const startedAt = clock.now();
      const options = { watch: "true", allowWatchBookmarks: "true", timeoutSeconds: String(WATCH_MS / SECOND) };
      const query = { ...this.collection.query, ...options, resourceVersion };
      const request: ApiRequest = {
        method: "GET",
        path: this.collection.path,
        query,
        timeoutMs: WATCH_MS + 5 * SECOND,
      };
      let expired = false;
      let advanced = false;
      const stream = transport.watch(request, ({ type, object }: WatchEvent) => {
        expired ||= type === "ERROR";
        if (expired || run.closed) return;
        const { metadata } = object as Raw;
        resourceVersion = metadata?.resourceVersion ?? resourceVersion;
        if (type === "BOOKMARK") return;
        advanced = resourceVersion !== query.resourceVersion;
        if (type === "DELETED") items.delete(metadata?.uid ?? "");
        else items.set(metadata?.uid ?? "", this.collection.view(object as Raw));
        this.changed();
      });
      const withdraw = run.onClose(() => stream.stop());
      const response = await stream.ended.finally(withdraw);
      if (!succeeded(response)) throw new ClusterError(request, response);
      // In a burst of changes the server ends a watch that falls behind, just when a pause would cost most.
      if (expired || (!advanced && clock.now() - startedAt < SECOND))
        throw new ClusterError(request, { cause: "the watch ended early" });
    }
  }
}

/** Follows lists for the workers of one invocation, with one watch for all who follow the same list. */
export class Follower {
  private readonly mirrors = new Map<string, unknown>();

  constructor(private readonly client: Client) {}

  /** Wakes `scope` on each change, until it closes. */
  follow<Raw extends WireObject, View>(collection: Collection<Raw, View>, scope: Scope): Live<View> {
    const key = JSON.stringify([collection.path, collection.query, collection.firstPageOnly]);
    const mirror = getOrAdd(this.mirrors, key, () => new Mirror(this.client, collection)) as Mirror<Raw, View>;
    const listener = { wake: scope.wake };
    mirror.listeners.add(listener);
    const stop = (): void => {
      if (!mirror.listeners.delete(listener) || mirror.listeners.size > 0) return;
      mirror.stop();
      this.mirrors.delete(key);
    };
    scope.onClose(stop);
    const read = async (): Promise<View[]> => [...(await mirror.items).values()];
    const reload = (since = Number.POSITIVE_INFINITY): Promise<View[]> => {
      if (mirror.listeners.has(listener) && mirror.askedAt < since) mirror.restart();
      return read();
    };
    return { read, reload, stop, listedAt: () => mirror.listedAt };
  }
}
