import { SECOND } from "../../../src/base/clock.ts";
import { BEHAVIOUR } from "../../sandbox/kubelet.ts";
import { evict } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { hasEnded } from "../../sandbox/memory/registry.ts";
import { Refusal } from "../../sandbox/memory/status.ts";
import { wasLost } from "../obstacles.ts";
import { SAFE_TO_EVICT } from "../workloads.ts";
import type { Truth } from "./truth.ts";

export const ownerKindOf = ({ metadata }): string | undefined => metadata.ownerReferences?.[0].kind;
export const isReplica = (pod) => ["ReplicaSet", "StatefulSet"].includes(ownerKindOf(pod));
export const graceOf = ({ spec }): number => spec.terminationGracePeriodSeconds * SECOND;
export const isLeaving = (pod) => pod.metadata.deletionTimestamp !== undefined;

export const isDaemonOrMirror = (pod) =>
  ownerKindOf(pod) === "DaemonSet" || pod.metadata.annotations?.["kubernetes.io/config.mirror"];

export const toleratesCordon = ({ spec }) =>
  spec.tolerations.some(({ key }) => key === "node.kubernetes.io/unschedulable");

export const goesAfterOthers = (pod) => toleratesCordon(pod) || pod.spec.priorityClassName?.startsWith("system-");

/** A pod that tolerates the cordon and came after the drain began would be chased for ever. */
export const mayHaveReturned = (truth: Truth, pod, drainBegan: number) =>
  (toleratesCordon(pod) || wasLost(truth.world, "cordon", drainBegan)) &&
  truth.boundAt.get(pod.metadata.uid) >= drainBegan;

export const instanceUnder = ({ world }: Truth, { spec }): string | undefined =>
  world.kubelets.of(spec.nodeName)?.options.instanceId;

/** The pods on the instance's node that a drain must see gone, those that are shutting down included. */
export function podsToMove(truth: Truth, instanceId: string, drainBegan: number) {
  const { name } = truth.world.kubeletOf.get(instanceId)?.options ?? {};
  return truth.world.cluster.store.all(
    KINDS.pods,
    (pod) =>
      name &&
      pod.spec.nodeName === name &&
      !hasEnded(pod) &&
      !isDaemonOrMirror(pod) &&
      !mayHaveReturned(truth, pod, drainBegan),
  );
}

export function asksToFinish({ world, lambda }: Truth, pod) {
  const { annotations = {}, ownerReferences, namespace } = pod.metadata;
  if (annotations["karpenter.sh/do-not-disrupt"] === "true") return true;
  if (lambda.settings.waitForJobs && pod.spec.restartPolicy !== "Always") return true;
  if (annotations[SAFE_TO_EVICT] !== "false") return false;
  if (ownerKindOf(pod) !== "ReplicaSet") return true;
  // On a Deployment's template it marks no piece of work: such a pod never finishes.
  const set = world.cluster.store.get(KINDS.replicaSets, ownerReferences[0].name, namespace);
  return set !== undefined && set.spec.template.metadata.annotations?.[SAFE_TO_EVICT] !== "false";
}

/** Whether the API server would accept its eviction now. */
export function couldBeEvicted({ world }: Truth, { metadata: { namespace, name } }) {
  try {
    return Boolean(evict(world.cluster.registry, namespace, name, { metadata: { name } }, { dryRun: "All" }));
  } catch (refusal) {
    if (refusal instanceof Refusal) return false;
    throw refusal;
  }
}

/** What the pod really takes, which the function cannot know. `moveMs` is from its signal to a Ready successor. */
export function realTimesOf({ world }: Truth, pod) {
  const { podStartMs, podStopMs } = world.kubelets.timing;
  const own = (name: keyof typeof BEHAVIOUR, usual: number) =>
    Number(pod.metadata.annotations?.[BEHAVIOUR[name]] ?? usual);
  const startMs = own("startMs", podStartMs);
  const stopMs = Math.min(own("stopMs", podStopMs), graceOf(pod));
  const untilSuccessor = ownerKindOf(pod) === "StatefulSet" ? stopMs + own("detachMs", 0) : 0;
  return { startMs, stopMs, moveMs: untilSuccessor + startMs };
}
