import { MAX_NOTE_BYTES, type NodeEvent, type NodeView } from "../model/node.ts";
import { type Client, microTime, path } from "./client.ts";

function fitted(note: string): string {
  const bytes = Buffer.from(note);
  if (bytes.length <= MAX_NOTE_BYTES) return note;
  return `${bytes
    .subarray(0, MAX_NOTE_BYTES - 3)
    .toString()
    .replace(/\uFFFD+$/, "")}...`;
}

export async function postNodeEvent(
  client: Client,
  node: NodeView,
  { type, reason, note, about }: NodeEvent,
): Promise<void> {
  const post = (namespace: string, regarding: object, ...expected: number[]) => {
    const body = {
      apiVersion: "events.k8s.io/v1",
      kind: "Event",
      metadata: { generateName: "node-drainer-", namespace },
      eventTime: microTime(client.clock.now()),
      reportingController: "node-drainer",
      reportingInstance: "node-drainer",
      ...{ action: reason, regarding, type, reason, note: fitted(note) },
    };
    return client.object(
      { method: "POST", path: path`/apis/events.k8s.io/v1/namespaces/${namespace}/events`, body },
      ...expected,
    );
  };
  if (about && (await post(about.namespace, about, 403, 404))) return;
  await post("default", { apiVersion: "v1", kind: "Node", name: node.name, uid: node.uid });
}
