import { once } from "node:events";
import { constants, createSecureServer } from "node:http2";
import { createServer } from "node:https";
import { gzipSync } from "node:zlib";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { Scope } from "../../../src/base/scope.ts";
import { createCluster } from "../../../src/kubernetes/cluster.ts";
import { HttpsTransport } from "../../../src/kubernetes/https-transport.ts";
import { createAuthority } from "../../sandbox/certificates.ts";
import { startLink } from "../../sandbox/link.ts";
import { until } from "../../sandbox/until.ts";

const GET = { method: "GET", path: "/thing", timeoutMs: 20_000 } as const;
const WATCH = { ...GET, path: "/watch" };
const EVENT = '{"type":"BOOKMARK","object":{}}\n';
const PROTOCOLS = { "HTTP/2": createSecureServer, "HTTP/1.1": createServer };

async function serveWith(create, answer, { trusted, intermediate, host = "127.0.0.1", serverName, ...options } = {}) {
  const authority = await createAuthority({ intermediate });
  const server = create({ ...(await authority.server()), ...options }, answer).listen(0, "127.0.0.1");
  const sockets = [];
  server.on("secureConnection", (socket) => sockets.push(socket));
  await once(server, "listening");
  const link = await startLink(`https://127.0.0.1:${server.address().port}`);
  let loads = 0;
  const transport = new HttpsTransport(async () => {
    const token = `token-${++loads}`;
    const url = `${link.url.replace("127.0.0.1", host)}/prefix/`;
    return { server: url, serverName, ca: trusted ?? authority.ca, token: async () => token };
  });
  onTestFinished(() => {
    transport.disconnect();
    link.close();
    server.close();
  });
  return { transport, sockets, link, cluster: createCluster(transport, new Scope(systemClock)) };
}

/** Answers at once, but keeps a watch open after one event. */
const answerOrStream = ({ url }, response) => (url.endsWith("/watch") ? response.write(EVENT) : response.end("{}"));

const openWatch = (transport) =>
  new Promise((resolve) => {
    const { ended, stop } = transport.watch(WATCH, () => resolve({ ending: ended.catch((error) => error), stop }));
  });

describe.each(Object.entries(PROTOCOLS))("the connection to a cluster over %s", (_, create) => {
  const serve = (answer, options?) => serveWith(create, answer, options);

  it("signs in again after a 401", async () => {
    const { transport } = await serve(({ headers }, response) =>
      response.writeHead(headers.authorization.endsWith("-1") ? 401 : 200).end("{}"),
    );
    expect(await transport.request(GET)).toMatchObject({ status: 200 });
  });

  it("is kept between requests, and unpacks their answers", async () => {
    const used = new Set();
    const { transport } = await serve(({ socket }, response) => {
      used.add(socket.remotePort);
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("[1]"));
    });
    for (const _ of [1, 2, 3]) expect((await transport.request(GET)).body).toEqual([1]);
    expect(used.size).toBe(1);
  });

  it("reads a page of pods that is larger than any answer may be, one pod at a time", async () => {
    const note = "x".repeat(1_000_000);
    const pods = Array.from({ length: 70 }, (_, uid) => JSON.stringify({ metadata: { uid, annotations: { note } } }));
    const { cluster } = await serve((_, response) => response.end(`{"metadata":{},"items":[${pods}]}`));
    expect(await cluster.pods.on("node")).toHaveLength(70);
  });

  it("gives up on an answer that stops halfway", async () => {
    const { transport } = await serve((_, response) => response.writeHead(200).write("{"));
    await expect(transport.request({ ...GET, timeoutMs: 200 })).rejects.toThrow("no answer within");
  });

  it("takes a new one after a timeout, which may lead to another server, and keeps its watches", async () => {
    let sick: number;
    const { transport } = await serve((request, response) => {
      if (request.url.endsWith("/hang")) sick = request.socket.remotePort;
      if (request.socket.remotePort !== sick) answerOrStream(request, response);
    });
    const watch = await openWatch(transport);
    await expect(transport.request({ ...GET, path: "/hang", timeoutMs: 200 })).rejects.toThrow("no answer within");
    expect(await transport.request(GET)).toMatchObject({ status: 200 });
    watch.stop();
    expect(await watch.ending).toMatchObject({ status: 200 });
  });

  it("never takes a broken stream for one that has ended, and connects again", async () => {
    const { transport, link } = await serve(answerOrStream);
    const cut = await openWatch(transport);
    link.cut();
    expect(await cut.ending).toBeInstanceOf(Error);
    await expect(transport.request(GET)).rejects.toThrow();
    link.restore();
    const closed = await openWatch(transport);
    transport.disconnect();
    expect(await closed.ending).toBeInstanceOf(Error);
    expect(await transport.request(GET)).toMatchObject({ status: 200 });
  });

  it("sends nothing and opens nothing once the invocation has ended, at whatever moment", async () => {
    const answer = vi.fn(answerOrStream);
    const { transport, sockets } = await serve(answer);
    for (let ticks = 0; ticks < 12; ticks++) {
      await transport.request(GET);
      const late = [transport.request(GET), transport.watch(WATCH, () => {}).ended];
      for (let tick = 0; tick < ticks; tick++) await undefined;
      transport.disconnect();
      for (const each of await Promise.allSettled(late)) expect(each.reason?.message).toBe("The invocation is over");
      await until("no connection is left", () => sockets.every(({ destroyed }) => destroyed), 20_000);
      if (ticks === 0) expect(answer).toHaveBeenCalledOnce();
    }
  });

  it("opens no more connections for signing in again and again", async () => {
    const used = new Set();
    const { transport } = await serve(({ socket }, response) => {
      used.add(socket.remotePort);
      response.writeHead(401).end("{}");
    });
    for (const _ of [1, 2, 3]) expect(await transport.request(GET)).toMatchObject({ status: 401 });
    expect(used.size).toBe(1);
  });

  it("never reads half a list as a list", async () => {
    const { cluster } = await serve((_, response) =>
      response.write('{"metadata":{},"items":[', () => response.destroy()),
    );
    await expect(cluster.pods.on("node")).rejects.toThrow("failed");
  });

  it("names the server it wants, and checks the certificate against that name", async () => {
    const named = await serve(({ socket }, response) => response.end(socket.servername), { host: "localhost" });
    expect((await named.transport.request(GET)).body).toBe("localhost");
    const other = await serve(answerOrStream, { serverName: "other.invalid" });
    await expect(other.transport.request(GET)).rejects.toThrow(/other\.invalid/);
  });

  it("does not let evictions that hang hold up the others", async () => {
    const { transport } = await serve(({ url }, response) => url.includes("quick") && response.end("{}"));
    const evict = (name: string) => transport.request({ ...GET, method: "POST", path: `/${name}/eviction` });
    for (let at = 0; at < (create === createServer ? 30 : 150); at++) evict("stuck").catch(() => {});
    expect(await evict("quick")).toMatchObject({ status: 200 });
  });

  it("verifies TLS even where the environment says not to", async () => {
    vi.stubEnv("NODE_TLS_REJECT_UNAUTHORIZED", "0");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { transport } = await serve((_, response) => response.end("{}"), { trusted: (await createAuthority()).ca });
    await expect(transport.request(GET)).rejects.toThrow(/certificate/);
  });

  it("trusts an intermediate certificate that is given alone, and no other of that name", async () => {
    const { transport } = await serve(answerOrStream, { intermediate: true });
    expect(await transport.request(GET)).toMatchObject({ status: 200 });
    const trusted = (await createAuthority({ intermediate: true })).ca;
    const other = await serve(answerOrStream, { intermediate: true, trusted });
    await expect(other.transport.request(GET)).rejects.toThrow(/certificate/);
  });

  it("names a server that is silent, and does not blame one that it has yet to look up", async () => {
    const hasty = { ...GET, timeoutMs: 200 };
    const { transport, link } = await serve(() => {});
    await expect(transport.request(hasty)).rejects.toThrow(`no answer within 0.2 s from ${link.url}`);
    await expect(new HttpsTransport(() => new Promise(() => {})).request(hasty)).rejects.toThrow(/address and cred/);
  });

  it.each(['{"kind":"Status","mess', ""])("takes the JSON answer %j for one that was cut", async (body) => {
    const { transport } = await serve((_, response) =>
      response.writeHead(429, { "content-type": "application/json" }).end(body),
    );
    await expect(transport.request(GET)).rejects.toThrow("cut short");
  });

  it("keeps a name as one value in a path and in a selector", async () => {
    const asked: URL[] = [];
    const { cluster } = await serve(({ url }, response) => {
      asked.push(new URL(url, "https://127.0.0.1"));
      response.end('{"metadata":{},"items":[]}');
    });
    await cluster.nodes.named("../secrets?x");
    await cluster.pods.on("a,b=c");
    expect(asked[0].pathname).toBe("/prefix/api/v1/nodes/..%2Fsecrets%3Fx");
    expect(asked[1].searchParams.get("fieldSelector")).toBe("spec.nodeName=a\\,b\\=c");
  });

  it.each(["<html>Sign in</html>", "{}", ""])("never reads the answer %j as an empty list", async (body) => {
    const { cluster } = await serve((_, response) => response.end(body));
    await expect(cluster.pods.on("node")).rejects.toThrow(/not JSON|not a list/);
  });
});

describe("a shared HTTP/2 connection", () => {
  const serve = (answer, options?) => serveWith(createSecureServer, answer, options);

  it("carries a full node's evictions all at once", async () => {
    const held = [];
    const { transport, sockets } = await serve(({ method }, response) => {
      if (method === "GET") response.end("{}");
      else if (held.push(response) === 110) for (const each of held) each.end("{}");
    });
    await transport.request(GET);
    // The gate would let more through after a while, whatever its width.
    vi.useFakeTimers({ toFake: ["setTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const evict = () => transport.request({ ...GET, method: "POST", path: "/pod/eviction", body: {} });
    await Promise.all(Array.from({ length: 110 }, evict));
    expect(sockets).toHaveLength(1);
  });

  it("is joined by others where watches use up the server's limit", async () => {
    const { transport, sockets } = await serve(answerOrStream, { settings: { maxConcurrentStreams: 3 } });
    await Promise.all(Array.from({ length: 30 }, () => openWatch(transport)));
    expect(await transport.request(GET)).toMatchObject({ status: 200 });
    expect(sockets).toHaveLength(11);
  });

  it("is left to its watches when the server sends it away, and no request is lost or doubled", async () => {
    const served = [];
    const sentAway = new Set();
    const { transport, sockets } = await serve((request, response) => {
      // Unlike the API server, Node.js would still hand over the requests that it has disowned.
      const { session, id } = request.stream;
      if (sentAway.has(session)) return;
      if (served.push(request.url) % 10 === 0) {
        sentAway.add(session);
        session.goaway(0, id);
      }
      answerOrStream(request, response);
    });
    const watch = await openWatch(transport);
    const paths = Array.from({ length: 35 }, (_, index) => `/${index}/eviction`);
    await Promise.all(paths.map((path) => transport.request({ ...GET, method: "POST", path, body: {} })));
    expect(served.slice(1).sort()).toEqual(paths.map((path) => `/prefix${path}`).sort());
    expect(sockets.length).toBeGreaterThan(1);
    watch.stop();
    expect(await watch.ending).toMatchObject({ status: 200 });
  });

  it.each([
    ["refused unread", constants.NGHTTP2_REFUSED_STREAM, 5],
    ["broke off", constants.NGHTTP2_INTERNAL_ERROR, 1],
    ["cancelled", constants.NGHTTP2_CANCEL, 1],
  ])("fails a request that the server %s, and repeats only what was not acted on", async (_, code, tries) => {
    const answer = vi.fn(({ stream }) => stream.close(code));
    const { transport } = await serve(answer);
    await expect(transport.request({ ...GET, method: "POST", body: {} })).rejects.toThrow(/unread|closed/);
    expect(answer).toHaveBeenCalledTimes(tries);
  });

  it("costs only the request that timed out when its handshake stalls, and a watch can be stopped meanwhile", async () => {
    let stalls = 1;
    const SNICallback = (_, proceed) => stalls-- > 0 || proceed();
    const { transport } = await serve(answerOrStream, { host: "localhost", SNICallback });
    const watch = transport.watch(WATCH, () => {});
    await until("the handshake has stalled", () => stalls === 0);
    watch.stop();
    expect(await watch.ended).toMatchObject({ status: 200 });
    const [hasty, patient] = [transport.request({ ...GET, timeoutMs: 100 }), transport.request(GET)];
    await expect(hasty).rejects.toThrow("no answer within");
    expect(await patient).toMatchObject({ status: 200 });
  });

  it("is replaced before its cancelled streams could make Node.js stop reading it", async () => {
    const { transport, sockets } = await serve(answerOrStream);
    for (let round = 0; round < 3; round++) {
      const watches = await Promise.all(Array.from({ length: 50 }, () => openWatch(transport)));
      for (const { stop } of watches) stop();
      await transport.request(GET);
    }
    expect(sockets).toHaveLength(2);
  });

  it("is pinged: a quiet watch lives on, and one on a dead connection breaks", async () => {
    vi.useFakeTimers({ toFake: ["setInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const { transport, link, sockets } = await serve(answerOrStream);
    const watch = await openWatch(transport);
    for (let seconds = 0; seconds < 60; seconds += 3) {
      vi.advanceTimersByTime(3000);
      // Its answer comes after the ping's.
      await transport.request(GET);
    }
    expect(sockets).toHaveLength(1);

    link.forgetConnections();
    vi.advanceTimersByTime(6000);
    expect(await transport.request(GET)).toMatchObject({ status: 200 });
    vi.advanceTimersByTime(12_000);
    expect((await watch.ending).message).toContain("silent");
    expect(await transport.request(GET)).toMatchObject({ status: 200 });
  });
});
