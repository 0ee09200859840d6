import { ANNOTATIONS, isTrue, type PodView } from "../model/pod.ts";
import type { DeploymentView } from "../model/workload.ts";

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

/** Whether a pod is the only replica of a Deployment that opted in, and what stands against replacing it first. */
export function replaceFirstVerdict(
  pod: PodView,
  deployments: DeploymentView[] | "forbidden",
): { deployment: DeploymentView; obstacle?: undefined } | { obstacle: string } | undefined {
  if (deployments === "forbidden") {
    return isTrue(pod.annotations[ANNOTATIONS.replaceFirst])
      ? { obstacle: "rbac-replace-first.yaml is not applied" }
      : undefined;
  }
  const deployment = deployments.find(({ name }) => name === deploymentNameOf(pod));
  if (!deployment?.optedIn || deployment.replicas !== 1) return undefined;
  const obstacle =
    deployment.cannotSurge ?? (pod.ignoresCordon ? "its new pod could land on the same node" : undefined);
  return obstacle ? { obstacle } : { deployment };
}
