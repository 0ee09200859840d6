import { describe, expect, it } from "vitest";
import { Scope } from "../../../src/base/scope.ts";
import { createCluster } from "../../../src/kubernetes/cluster.ts";
import { VirtualClock } from "../../sandbox/memory/clock.ts";

const event = (type: string, version: number) => ({
  type,
  object: { metadata: { uid: `pod-${version}`, resourceVersion: String(version) } },
});

/** Follows a list for a second, on a server that ends each watch after 10 ms and one event at most. */
async function followBriefWatches(eventAfter: (version: number) => object | undefined) {
  const clock = new VirtualClock();
  const scope = new Scope(clock);
  const seen = { lists: 0, watchedFrom: [] };
  const transport = {
    async request() {
      seen.lists++;
      return { status: 200, body: { metadata: { resourceVersion: "1" }, items: [] } };
    },
    watch({ query }, onEvent) {
      seen.watchedFrom.push(Number(query.resourceVersion));
      const ended = new Promise((resolve) =>
        clock.after(10, () => {
          const next = eventAfter(Number(query.resourceVersion));
          if (next) onEvent(next);
          resolve({ status: 200 });
        }),
      );
      return { ended, stop() {} };
    },
  };
  const live = createCluster(transport, scope).pods.followOn("node", scope);
  await clock.run(995);
  const pods = await live.read();
  scope.close();
  return { ...seen, pods };
}

describe("a watch that the server ends at once", () => {
  it("is resumed without a pause or a new list if it brought a change", async () => {
    const { lists, watchedFrom, pods } = await followBriefWatches((version) => event("ADDED", version + 1));
    expect(lists).toBe(1);
    expect(watchedFrom).toEqual(Array.from({ length: 100 }, (_, index) => index + 1));
    expect(pods).toHaveLength(99);
  });

  it.each([
    ["nothing", () => undefined],
    ["only a bookmark", (version) => event("BOOKMARK", version + 1)],
    ["the same version again", (version) => event("MODIFIED", version)],
    ["an error", () => ({ type: "ERROR", object: { code: 410 } })],
  ])("is backed off from if it brought %s", async (_, eventAfter) => {
    const { lists, watchedFrom } = await followBriefWatches(eventAfter);
    expect(lists).toBe(3);
    expect(watchedFrom).toEqual([1, 1, 1]);
  });
});
