import type { Work } from "./work.ts";
export interface Template {
  id?: string;
  /** A launch configuration has a name alone. */
  name?: string;
  /** A number, `$Latest` or `$Default`. */
  version?: string;
  /** Under a mixed instances policy that lists them: the only types that are launched from it. */
  instanceTypes?: string[];
  /** The image that an override, or a new root volume, puts in place of the template's. */
  imageId?: string;
}

export interface Instance {
  id: string;
  /** Auto Scaling's lifecycle state, such as `InService` or `Terminating:Wait`. */
  state: string;
  healthy: boolean;
  protectedFromScaleIn?: boolean;
  template: Template;
  type?: string;
  /** Its capacity units, in a weighted group. */
  weight?: number;
}

export interface Group {
  name: string;
  tags: Map<string, string>;
  createdAt: number;
  deleting: boolean;
  desiredCapacity: number;
  /** The desired capacity is in some other unit than instances. */
  weighted: boolean;
  /** Without the warm pool, until `withPool` has added it. */
  instances: Instance[];
  /** More than one under a mixed instances policy. */
  templates: Template[];
  /** Instance types are chosen by their attributes. */
  hasInstanceRequirements: boolean;
  warmPool?: { state: string; reuse: boolean };
  suspendedProcesses: string[];
  retainsOnAbandon: boolean;
  rebalancesItself: boolean;
  hasLoadBalancers: boolean;
}

export const clusterTagKeys = (cluster: string): [string, string, string] => [
  `kubernetes.io/cluster/${cluster}`,
  "eks:cluster-name",
  "KubernetesCluster",
];

export function carriesClusterTag(tags: Map<string, string>, cluster: string): boolean {
  const [ownKey, ...nameKeys] = clusterTagKeys(cluster);
  return tags.has(ownKey) || nameKeys.some((key) => tags.get(key) === cluster);
}

export const clustersOf = ({ tags }: Pick<Group, "tags">): string[] =>
  [...tags].flatMap(([key, value]) =>
    /^(eks:cluster-name|KubernetesCluster)$/.test(key)
      ? value
      : (/^kubernetes\.io\/cluster\/(.+)$/.exec(key)?.[1] ?? []),
  );

/** kOps gives its control plane and its bastions the cluster's tag too. */
export const isControlPlane = ({ tags }: Group): boolean =>
  ["control-plane", "master", "apiserver"].some((role) => tags.has(`k8s.io/role/${role}`));
export const isManagedByEks = ({ tags }: Group): boolean => tags.has("eks:nodegroup-name");
/** It deletes every hook that its machine pool does not list. */
export const isClusterApi = ({ tags }: Group): boolean =>
  [...tags.keys()].some((key) => key.startsWith("sigs.k8s.io/cluster-api-provider-aws/"));
export const isBastion = ({ tags }: Group): boolean => tags.has("k8s.io/role/bastion");

/** What keeps a refresh from skipping the group's up-to-date instances, if anything does. */
export function skipMatchingObstacle({ templates, hasInstanceRequirements }: Group): string | undefined {
  if (hasInstanceRequirements) return "attribute-based instance types";
  return templates.some(({ version }) => version === undefined) ? "a launch configuration" : undefined;
}

export const describeTemplate = ({ id, name, version, imageId }: Template): string =>
  version
    ? `launch template ${name ?? id} version ${version}${imageId ? ` with image ${imageId}` : ""}`
    : `launch configuration ${name ?? "(deleted)"}`;

/** Whether the machine runs on after a wait that ran out of time, so that the pods which are left come to no harm. */
export const outlivesDeadline = ({ retainsOnAbandon, warmPool }: Group, work: Work): boolean =>
  (retainsOnAbandon && work !== "warm-up") ||
  ((work === "pool" || work === "warm-up") && warmPool?.state === "Running");
