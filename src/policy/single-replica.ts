import type { PodView } from "../model/pod.ts";

/** The Deployment behind a pod: its ReplicaSet is named after it and the template's hash. */
export function deploymentNameOf({ owner, labels }: PodView): string | undefined {
  const suffix = `-${labels["pod-template-hash"]}`;
  return owner?.kind === "ReplicaSet" && owner.name.endsWith(suffix) ? owner.name.slice(0, -suffix.length) : undefined;
}

/** The pods that could be the only replica of a Deployment. Only these cost a look at Deployments. */
export function lonePods(pods: readonly PodView[]): PodView[] {
  const key = (pod: PodView): string => `${pod.namespace}/${pod.owner?.name}`;
  const candidates = pods.filter((pod) => deploymentNameOf(pod) !== undefined);
  const siblings = new Map<string, number>();
  for (const pod of candidates) siblings.set(key(pod), (siblings.get(key(pod)) ?? 0) + 1);
  return candidates.filter((pod) => siblings.get(key(pod)) === 1);
}
