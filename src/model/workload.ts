import type { PodView } from "./pod.ts";
export interface Workload {
  kind: "ReplicaSet" | "StatefulSet";
  namespace: string;
  name: string;
}

export interface DeploymentView {
  namespace: string;
  name: string;
  uid: string;
  replicas: number;
  /** What its replace-first annotation says, if it has one. */
  optedIn?: boolean;
  /** The controller that owns it, as `Kind name`. */
  owner?: string;
  /** The pod that our latest restart was for. */
  replacesPod?: string;
  /** That annotation as typed, on it and on its template. */
  wishes: string[];
  /** Why a restart would not bring the new pod up before the old one goes, if it would not. */
  cannotSurge?: string;
}

export function workloadOf({ owner, namespace }: Pick<PodView, "owner" | "namespace">): Workload | undefined {
  if (owner?.apiVersion !== "apps/v1" || (owner.kind !== "ReplicaSet" && owner.kind !== "StatefulSet"))
    return undefined;
  return { kind: owner.kind, namespace, name: owner.name };
}
