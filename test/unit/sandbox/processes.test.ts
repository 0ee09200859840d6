import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, it } from "vitest";
import { freePort } from "../../sandbox/processes.ts";

const startingAt = (port: number) => () => port++;

describe("a free port", () => {
  it("is not given out again before its server listens", async () => {
    const first = await freePort();
    expect(await freePort(startingAt(first))).toBeGreaterThan(first);
  });

  it("is none that a server listens on", async () => {
    const server = createServer().listen(0, "127.0.0.1");
    await once(server, "listening");
    const { port } = server.address();
    expect(await freePort(startingAt(port)).finally(() => server.close())).toBeGreaterThan(port);
  });
});
