import type { Log } from "../base/log.ts";
import type { NodeView } from "../kubernetes/nodes.ts";
import type { Runtime } from "../worker/runtime.ts";

export function reportRestored(rt: Runtime, log: Log, before: NodeView, after: NodeView): void {
  if (after.cordoned) {
    const note = "The node is in service but stays cordoned: the cordon is someone else's";
    log.warn(note);
    rt.postEvent(after, { type: "Warning", reason: "CordonKept", note });
  } else if (before.cordoned) {
    const note = "Uncordoned, as the instance is in service again";
    log.info(note);
    rt.postEvent(after, { type: "Normal", reason: "Uncordoned", note });
  }
}
