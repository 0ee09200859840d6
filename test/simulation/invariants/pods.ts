import { SECOND } from "../../../src/base/clock.ts";
import { BEHAVIOUR } from "../../sandbox/kubelet.ts";
import { evict } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { hasEnded } from "../../sandbox/memory/registry.ts";
import { Refusal } from "../../sandbox/memory/status.ts";
import { wasLost } from "../obstacles.ts";
import { SAFE_TO_EVICT } from "../workloads.ts";
import type { World } from "../world.ts";
import type { Truth } from "./truth.ts";

export const ownerKindOf = ({ metadata }): string | undefined => metadata.ownerReferences?.[0].kind;
export const workloadOf = ({ metadata: { namespace, name, labels } }): string => `${namespace}/${labels?.app ?? name}`;
export const HASH = "pod-template-hash";
/** A Deployment's pod that its ReplicaSet has let go of. */
export const isDetached = ({ metadata: { labels, generateName, ownerReferences } }) =>
  !ownerReferences && !!generateName && !labels?.[HASH] && generateName.startsWith(`${labels?.app}-`);
export const isPinned = ({ spec }) => Boolean(spec.nodeSelector?.["kubernetes.io/hostname"]);
export const graceOf = ({ spec }): number => spec.terminationGracePeriodSeconds * SECOND;
export const isLeaving = (pod) => pod.metadata.deletionTimestamp !== undefined;

export const isDaemonOrMirror = (pod) =>
  ownerKindOf(pod) === "DaemonSet" || pod.metadata.annotations?.["kubernetes.io/config.mirror"];

/** A DaemonSet's pod that a load balancer sends to by its address. Only its deletion takes it out. */
export const isDaemonTarget = ({ aws }: World, pod) =>
  ownerKindOf(pod) === "DaemonSet" &&
  [...aws.account.targetGroups.values()].some(({ targets }) => targets.has(pod.status.podIP));

export const toleratesCordon = ({ spec }) =>
  spec.tolerations.some(({ key }) => key === "node.kubernetes.io/unschedulable");

export const goesAfterOthers = (pod) => toleratesCordon(pod) || pod.spec.priorityClassName?.startsWith("system-");

/** Pods that may be serving others go after those, and the ones that serve their node after those of the cluster. */
export function tierOf(pod): number {
  const critical = { "system-cluster-critical": 1, "system-node-critical": 3 }[pod.spec.priorityClassName] ?? 0;
  return Math.min(3, critical + (toleratesCordon(pod) ? 2 : 0));
}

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

/** Whether it is to be left to finish. "perhaps" where nobody can tell a piece of work from a server. */
export function mayFinish({ settings, replicas }: Truth, pod): "surely" | "perhaps" | undefined {
  const { annotations = {} } = pod.metadata;
  const ends = pod.spec.restartPolicy !== "Always";
  if (annotations["karpenter.sh/do-not-disrupt"] === "true" || (settings.waitForJobs && ends)) return "surely";
  if (annotations[SAFE_TO_EVICT] !== "false") return undefined;
  if (ends) return "surely";
  const controller = replicas.controllerOf(pod);
  if (controller?.apiVersion !== "apps/v1") return "perhaps";
  // On the template of pods that restart, it marks no piece of work: they never finish.
  return controller.spec.template.metadata.annotations?.[SAFE_TO_EVICT] === "false" ? undefined : "surely";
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
export function realTimesOf({ world, replicas }: Truth, pod) {
  const { podStartMs, podStopMs } = world.kubelets.timing;
  const own = (name: keyof typeof BEHAVIOUR, usual: number) =>
    Number(pod.metadata.annotations?.[BEHAVIOUR[name]] ?? usual);
  const startMs = own("startMs", podStartMs);
  const stopMs = Math.min(own("stopMs", podStopMs), graceOf(pod));
  const untilSuccessor = ownerKindOf(pod) === "StatefulSet" ? stopMs + own("detachMs", 0) : 0;
  return { startMs, stopMs, moveMs: untilSuccessor + startMs + replicas.warmUpOf(pod) };
}
