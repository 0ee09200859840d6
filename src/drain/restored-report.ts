import type { NodeView } from "../model/node.ts";
import type { Runtime } from "../worker/runtime.ts";

export function reportRestored(
  { log, postEvent }: Pick<Runtime, "log" | "postEvent">,
  before: NodeView,
  after: NodeView,
): void {
  if (after.cordoned) {
    const note = "The node is in service but stays cordoned: the cordon is someone else's";
    log.warn(note);
    postEvent(after, { type: "Warning", reason: "CordonKept", note });
  } else if (before.cordoned) {
    const note = "Uncordoned, as the instance is in service again";
    log.info(note);
    postEvent(after, { type: "Normal", reason: "Uncordoned", note });
  }
}
