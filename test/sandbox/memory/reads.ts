import type { Clock } from "../../../src/base/clock.ts";
import type { ApiRequest, WatchEvent, WatchStream } from "../../../src/kubernetes/transport.ts";
import { KINDS, type Kind } from "./kinds.ts";
import { filterFor } from "./selectors.ts";
import { badRequest, expired } from "./status.ts";
import type { Store } from "./store.ts";

const TOKEN_LIFE_MS = 300_000;
const BOOKMARK_EVERY_MS = 60_000;
const DEFAULT_WATCH_SECONDS = 1800;

export const metadataOf = ({ metadata }) => ({ kind: "PartialObjectMetadata", apiVersion: "meta.k8s.io/v1", metadata });

/** The first two of the real server's columns. */
function nodeRow(node) {
  const ready = node.status?.conditions?.find(({ type }) => type === "Ready");
  const status = ready ? (ready.status === "True" ? "Ready" : "NotReady") : "Unknown";
  const cordon = node.spec?.unschedulable ? ",SchedulingDisabled" : "";
  return { cells: [node.metadata.name, status + cordon], object: metadataOf(node) };
}

function readToken(token: string) {
  try {
    return JSON.parse(Buffer.from(token, "base64url").toString());
  } catch {
    throw badRequest("invalid continue token");
  }
}

/** All pages of a list show the moment of its first page. */
export function list(
  store: Store,
  now: number,
  kind: Kind,
  namespace: string | undefined,
  request: ApiRequest,
  largestPage: number,
) {
  const query = request.query ?? {};
  const keep = filterFor(kind, namespace, query);
  const { version = store.version, after = "", since = now } = query.continue ? readToken(query.continue) : {};
  if (version < store.of(kind).oldest || now - since > TOKEN_LIFE_MS) {
    throw expired("The provided continue parameter is too old to display a consistent list result.");
  }
  const objects = store.at(kind, version);
  let keys = [];
  for (const [key, object] of objects) if (key > after && keep(object)) keys.push(key);
  keys.sort();
  const metadata = { resourceVersion: String(version), continue: undefined };
  const limit = Math.min(Number(query.limit), largestPage);
  if (limit > 0 && keys.length > limit) {
    keys = keys.slice(0, limit);
    metadata.continue = Buffer.from(JSON.stringify({ version, after: keys.at(-1), since })).toString("base64url");
  }
  const items = keys.map((key) => objects.get(key));
  if (request.asTable && kind === KINDS.nodes)
    return { kind: "Table", apiVersion: "meta.k8s.io/v1", metadata, rows: items.map(nodeRow) };
  return request.metadataOnly
    ? { kind: "PartialObjectMetadataList", apiVersion: "meta.k8s.io/v1", metadata, items: items.map(metadataOf) }
    : { kind: `${kind.kind}List`, apiVersion: kind.apiVersion, metadata, items };
}

/** Events reach `onEvent` in order, and never while the write that caused them is still being served. */
export function watch(
  store: Store,
  clock: Clock,
  kind: Kind,
  namespace: string | undefined,
  request: ApiRequest,
  onEvent: (event: WatchEvent) => void,
): WatchStream {
  const query = request.query ?? {};
  const keep = filterFor(kind, namespace, query);
  const shaped = request.metadataOnly ? metadataOf : (object) => object;
  let open = true;
  let queue: WatchEvent[] = [];
  const flush = () => {
    const events = queue;
    queue = [];
    for (const event of events) if (open) onEvent(event);
  };
  const send = (type, object) => {
    if (queue.push({ type, object }) === 1) Promise.resolve().then(flush);
  };
  const relay = ({ type, object, previous }) => {
    const was = previous !== undefined && keep(previous);
    if (type !== "DELETED" && keep(object)) send(was ? "MODIFIED" : "ADDED", shaped(object));
    else if (was) send("DELETED", shaped(object));
  };

  const { history, oldest } = store.of(kind);
  const from = Number(query.resourceVersion ?? 0);
  const tooOld = from > 0 && from < oldest;
  if (tooOld) send("ERROR", expired(`too old resource version: ${from} (${oldest})`).body);
  else if (from === 0) for (const object of store.all(kind, keep)) send("ADDED", shaped(object));
  else history.slice(history.findLastIndex(({ version }) => version <= from) + 1).forEach(relay);

  const unlisten = tooOld ? undefined : store.listen(kind, relay);
  const bookmarks = query.allowWatchBookmarks === "true" && !tooOld;
  const lifeMs = tooOld ? 0 : Number(query.timeoutSeconds ?? DEFAULT_WATCH_SECONDS) * 1000;
  const end = clock.now() + Math.min(lifeMs, request.timeoutMs);
  let cancel: () => void;
  let stop: () => void;
  const ended = new Promise((resolve, reject) => {
    const close = () => {
      open = false;
      unlisten?.();
      cancel();
    };
    stop = () => {
      close();
      resolve({ status: 200, body: undefined });
    };
    const tick = () => {
      if (bookmarks && lifeMs <= request.timeoutMs) {
        const metadata = { resourceVersion: String(store.version) };
        send("BOOKMARK", { kind: kind.kind, apiVersion: kind.apiVersion, metadata });
      }
      flush();
      if (!open) return;
      if (clock.now() < end) return wait();
      if (lifeMs <= request.timeoutMs) return stop();
      close();
      reject(new Error(`The watch did not end within ${request.timeoutMs} ms`));
    };
    const wait = () => {
      cancel = clock.after(Math.min(end - clock.now(), bookmarks ? BOOKMARK_EVERY_MS : Number.POSITIVE_INFINITY), tick);
    };
    wait();
  });
  return { ended, stop };
}
