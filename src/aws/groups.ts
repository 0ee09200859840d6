import type * as Sdk from "@aws-sdk/client-auto-scaling";
import { chunks } from "../base/collections.ts";
import type { AwsApi } from "./api.ts";
import { allPages, tagsOf } from "./paging.ts";

export interface Template {
  id?: string;
  /** A launch configuration has a name alone. */
  name?: string;
  /** A number, `$Latest` or `$Default`. */
  version?: string;
  /** Under a mixed instances policy that lists them: the only types that are launched from it. */
  instanceTypes?: string[];
}

export interface Instance {
  id: string;
  /** Auto Scaling's lifecycle state, such as `InService` or `Terminating:Wait`. */
  state: string;
  healthy: boolean;
  protectedFromScaleIn?: boolean;
  template: Template;
  type?: string;
}

export interface Group {
  name: string;
  tags: Map<string, string>;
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

const clusterTagKeys = (cluster: string): [string, string, string] => [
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
export const isBastion = ({ tags }: Group): boolean => tags.has("k8s.io/role/bastion");

const toTemplate = (spec: Sdk.LaunchTemplateSpecification): Template => ({
  id: spec.LaunchTemplateId,
  name: spec.LaunchTemplateName,
  version: spec.Version ?? "$Default",
});

export function templatesOf(source: Sdk.DesiredConfiguration & { LaunchConfigurationName?: string }): Template[] {
  if (source.LaunchConfigurationName) return [{ name: source.LaunchConfigurationName }];
  if (source.LaunchTemplate) return [toTemplate(source.LaunchTemplate)];
  const { LaunchTemplateSpecification: shared, Overrides = [] } = source.MixedInstancesPolicy?.LaunchTemplate ?? {};
  const listsTypes = Overrides.length > 0 && Overrides.every(({ InstanceType }) => InstanceType);
  const typesOf = (spec: Sdk.LaunchTemplateSpecification): string[] =>
    Overrides.filter((each) => (each.LaunchTemplateSpecification ?? shared) === spec).flatMap(
      (each) => each.InstanceType ?? [],
    );
  return [shared, ...Overrides.map((each) => each.LaunchTemplateSpecification)]
    .filter((spec) => spec !== undefined)
    .map((spec) => ({ ...toTemplate(spec), ...(listsTypes && { instanceTypes: typesOf(spec) }) }));
}

/** What keeps a refresh from skipping the group's up-to-date instances, if anything does. */
export function skipMatchingObstacle({ templates, hasInstanceRequirements }: Group): string | undefined {
  if (hasInstanceRequirements) return "attribute-based instance types";
  return templates.some(({ version }) => version === undefined) ? "a launch configuration" : undefined;
}

export const describeTemplate = ({ id, name, version }: Template): string =>
  version ? `launch template ${name ?? id} version ${version}` : `launch configuration ${name ?? "(deleted)"}`;

const toInstance = (raw: Sdk.Instance | Sdk.AutoScalingInstanceDetails): Instance => ({
  id: raw.InstanceId ?? "",
  state: raw.LifecycleState ?? "",
  healthy: raw.HealthStatus?.toLowerCase() !== "unhealthy",
  protectedFromScaleIn: raw.ProtectedFromScaleIn,
  template: templatesOf(raw)[0] ?? {},
  type: raw.InstanceType,
});

function toGroup(raw: Sdk.AutoScalingGroup): Group {
  const pool = raw.WarmPoolConfiguration;
  return {
    name: raw.AutoScalingGroupName ?? "",
    tags: tagsOf(raw.Tags),
    desiredCapacity: raw.DesiredCapacity ?? 0,
    weighted:
      (raw.DesiredCapacityType ?? "units") !== "units" || !!raw.Instances?.some((each) => each.WeightedCapacity),
    instances: (raw.Instances ?? []).map(toInstance),
    templates: templatesOf(raw),
    hasInstanceRequirements: !!raw.MixedInstancesPolicy?.LaunchTemplate?.Overrides?.some(
      (each) => each.InstanceRequirements,
    ),
    warmPool: pool && { state: pool.PoolState ?? "Stopped", reuse: pool.InstanceReusePolicy?.ReuseOnScaleIn ?? false },
    suspendedProcesses: (raw.SuspendedProcesses ?? []).map((process) => process.ProcessName ?? ""),
    retainsOnAbandon: raw.InstanceLifecyclePolicy?.RetentionTriggers?.TerminateHookAbandon === "retain",
    rebalancesItself: raw.CapacityRebalance ?? false,
    hasLoadBalancers: [raw.TargetGroupARNs, raw.LoadBalancerNames, raw.TrafficSources].some((list) => list?.length),
  };
}

/** Auto Scaling groups and their members. */
export class Groups {
  private readonly aws: AwsApi;

  constructor(aws: AwsApi) {
    this.aws = aws;
  }

  async ofCluster(cluster: string): Promise<Group[]> {
    const groups = await this.describe({ Filters: [{ Name: "tag-key", Values: clusterTagKeys(cluster) }] });
    return groups.filter((group) => carriesClusterTag(group.tags, cluster));
  }

  /** Every group of the account and region. */
  all(): Promise<Group[]> {
    return this.describe({});
  }

  async named(name: string): Promise<Group | undefined> {
    return (await this.describe({ AutoScalingGroupNames: [name] })).find((group) => group.name === name);
  }

  /** A group's own list leaves out its pool, even an instance that is still draining on its way there. */
  async withPool(group: Group): Promise<Group> {
    if (!group.warmPool) return group;
    const pool = await allPages(async (NextToken) => {
      const input = { AutoScalingGroupName: group.name, MaxRecords: 50, NextToken };
      const page = await this.aws("autoscaling:DescribeWarmPool", input);
      return [page.Instances?.map(toInstance), page.NextToken];
    });
    const pooled = new Set(pool.map(({ id }) => id));
    return { ...group, instances: [...group.instances.filter(({ id }) => !pooled.has(id)), ...pool] };
  }

  /** Finds pool members too. An instance that is in no group is left out. */
  async members(ids: readonly string[]): Promise<Array<Instance & { group: string }>> {
    const read = (InstanceIds: string[]) =>
      allPages(async (NextToken) => {
        const page = await this.aws("autoscaling:DescribeAutoScalingInstances", { InstanceIds, NextToken });
        return [page.AutoScalingInstances, page.NextToken];
      });
    const found = (await Promise.all(chunks(ids, 50).map(read))).flat();
    return found.map((raw) => ({ ...toInstance(raw), group: raw.AutoScalingGroupName ?? "" }));
  }

  /** The group then replaces the instance, through its hooks and under its maintenance policy. */
  async markUnhealthy(InstanceId: string): Promise<void> {
    await this.aws("autoscaling:SetInstanceHealth", {
      InstanceId,
      HealthStatus: "Unhealthy",
      ShouldRespectGracePeriod: true,
    });
  }

  private describe(query: Sdk.AutoScalingGroupNamesType): Promise<Group[]> {
    return allPages(async (NextToken) => {
      const page = await this.aws("autoscaling:DescribeAutoScalingGroups", { ...query, MaxRecords: 100, NextToken });
      return [page.AutoScalingGroups?.map(toGroup), page.NextToken];
    });
  }
}
