import type { NodeView } from "../model/node.ts";
import type { PodView } from "../model/pod.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { judge } from "../policy/rules.ts";
import type { Reader } from "../worker/runtime.ts";

/** The pods that a drain would still wait for. */
export async function podsStillToGo({ cluster, clock }: Reader, node: NodeView): Promise<PodView[]> {
  const pods = await cluster.pods.on(node.name);
  const now = clock.now();
  const circumstances = { now, kubeletDead: isKubeletDead(node, now), waitForJobs: false };
  return pods.filter((pod) => judge(pod, circumstances).action !== "leave");
}
