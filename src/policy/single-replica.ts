import { ANNOTATIONS, isTrue, type PodView } from "../model/pod.ts";
import type { DeploymentView } from "../model/workload.ts";
import type { Verdict } from "./rules.ts";
import type { Slot } from "./timetable.ts";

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

export type Replacement =
  { deployment: DeploymentView; obstacle?: undefined } | { deployment?: undefined; obstacle: string };

/** Whether a pod is the only replica of a Deployment that is to be replaced first, and what stands against that. */
export function replaceFirstVerdict(
  pod: PodView,
  deployments: DeploymentView[] | "forbidden",
  all: boolean,
): Replacement | undefined {
  if (deployments === "forbidden") {
    return isTrue(pod.annotations[ANNOTATIONS.replaceFirst])
      ? { obstacle: "rbac-replace-first.yaml is not applied" }
      : undefined;
  }
  const deployment = deployments.find(({ name }) => name === deploymentNameOf(pod));
  if (deployment?.replicas !== 1 || !(deployment.optedIn ?? all)) return undefined;
  const owned =
    !deployment.optedIn && deployment.owner ? `it belongs to ${deployment.owner}, which may not want two` : undefined;
  const obstacle =
    deployment.cannotSurge ?? owned ?? (pod.ignoresCordon ? "its new pod could land on the same node" : undefined);
  return obstacle ? { obstacle } : { deployment };
}

/** A pod that is left to finish is restarted when its time is up, unless its own annotation asks for the restart. */
export function restartAt(verdict: Verdict, { optedIn }: DeploymentView, { replaceAt }: Slot): number {
  if (verdict.action !== "defer") return 0;
  return optedIn && verdict.until === Number.POSITIVE_INFINITY ? 0 : Math.min(verdict.until, replaceAt);
}
