import { MAX_NOTE_BYTES, type NodeEvent, type NodeView } from "../model/node.ts";
import { type Client, microTime } from "./client.ts";

function fitted(note: string): string {
  const bytes = Buffer.from(note);
  if (bytes.length <= MAX_NOTE_BYTES) return note;
  return `${bytes
    .subarray(0, MAX_NOTE_BYTES - 3)
    .toString()
    .replace(/\uFFFD+$/, "")}...`;
}

export async function postNodeEvent(client: Client, node: NodeView, { type, reason, note }: NodeEvent): Promise<void> {
  const body = {
    apiVersion: "events.k8s.io/v1",
    kind: "Event",
    metadata: { generateName: "node-drainer-", namespace: "default" },
    eventTime: microTime(client.clock.now()),
    reportingController: "node-drainer",
    reportingInstance: "node-drainer",
    action: reason,
    regarding: { apiVersion: "v1", kind: "Node", name: node.name, uid: node.uid },
    type,
    reason,
    note: fitted(note),
  };
  await client.object({ method: "POST", path: "/apis/events.k8s.io/v1/namespaces/default/events", body });
}
