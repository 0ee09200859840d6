import type * as Sdk from "@aws-sdk/client-auto-scaling";
import { chunks, getOrAdd } from "../base/collections.ts";
import type { Cloud } from "../model/cloud.ts";
import { carriesClusterTag, clusterTagKeys, type Group, type Instance, type Template } from "../model/group.ts";
import type { AwsApi } from "./api.ts";
import { allPages, tagsOf } from "./paging.ts";

const toTemplate = (spec: Sdk.LaunchTemplateSpecification): Template => ({
  id: spec.LaunchTemplateId,
  name: spec.LaunchTemplateName,
  version: spec.Version ?? "$Default",
});

export function templatesOf(source: Sdk.DesiredConfiguration & { LaunchConfigurationName?: string }): Template[] {
  if (source.LaunchConfigurationName) return [{ name: source.LaunchConfigurationName }];
  if (source.LaunchTemplate) return [toTemplate(source.LaunchTemplate)];
  const { LaunchTemplateSpecification: shared, Overrides = [] } = source.MixedInstancesPolicy?.LaunchTemplate ?? {};
  if (Overrides.length === 0) return shared ? [toTemplate(shared)] : [];
  const listsTypes = Overrides.every(({ InstanceType }) => InstanceType);
  const templates = new Map<string, Template>();
  for (const { LaunchTemplateSpecification: spec = shared, ImageId: imageId, InstanceType = "" } of Overrides) {
    if (!spec) continue;
    const template = { ...toTemplate(spec), ...(imageId && { imageId }) };
    const known = getOrAdd(templates, JSON.stringify(template), () => template);
    if (listsTypes) known.instanceTypes = [...(known.instanceTypes ?? []), InstanceType];
  }
  return [...templates.values()];
}

const toInstance = (raw: Sdk.Instance | Sdk.AutoScalingInstanceDetails): Instance => ({
  id: raw.InstanceId ?? "",
  state: raw.LifecycleState ?? "",
  healthy: raw.HealthStatus?.toLowerCase() !== "unhealthy",
  protectedFromScaleIn: raw.ProtectedFromScaleIn,
  template: { ...templatesOf(raw)[0], ...(raw.ImageId && { imageId: raw.ImageId }) },
  type: raw.InstanceType,
  weight: Number(raw.WeightedCapacity) || undefined,
});

function toGroup(raw: Sdk.AutoScalingGroup): Group {
  const pool = raw.WarmPoolConfiguration;
  return {
    name: raw.AutoScalingGroupName ?? "",
    tags: tagsOf(raw.Tags),
    createdAt: raw.CreatedTime?.getTime() ?? 0,
    deleting: /delet/i.test(raw.Status ?? ""),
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
export function createGroups(aws: AwsApi): Cloud["groups"] {
  const describe = (query: Sdk.AutoScalingGroupNamesType): Promise<Group[]> => {
    return allPages(async (NextToken) => {
      const page = await aws("autoscaling:DescribeAutoScalingGroups", { ...query, MaxRecords: 100, NextToken });
      return [page.AutoScalingGroups?.map(toGroup), page.NextToken];
    });
  };
  return {
    async ofCluster(cluster) {
      const groups = await describe({ Filters: [{ Name: "tag-key", Values: clusterTagKeys(cluster) }] });
      return groups.filter((group) => carriesClusterTag(group.tags, cluster));
    },
    all: () => describe({}),
    named: async (name) => (await describe({ AutoScalingGroupNames: [name] })).find((group) => group.name === name),
    async withPool(group) {
      if (!group.warmPool) return group;
      const pool = await allPages(async (NextToken) => {
        const input = { AutoScalingGroupName: group.name, MaxRecords: 50, NextToken };
        const page = await aws("autoscaling:DescribeWarmPool", input);
        return [page.Instances?.map(toInstance), page.NextToken];
      });
      const pooled = new Set(pool.map(({ id }) => id));
      return { ...group, instances: [...group.instances.filter(({ id }) => !pooled.has(id)), ...pool] };
    },
    async members(ids) {
      const read = (InstanceIds: string[]) =>
        allPages(async (NextToken) => {
          const page = await aws("autoscaling:DescribeAutoScalingInstances", { InstanceIds, NextToken });
          return [page.AutoScalingInstances, page.NextToken];
        });
      const found = (await Promise.all(chunks(ids, 50).map(read))).flat();
      return found.map((raw) => ({ ...toInstance(raw), group: raw.AutoScalingGroupName ?? "" }));
    },
    async markUnhealthy(InstanceId) {
      await aws("autoscaling:SetInstanceHealth", {
        InstanceId,
        HealthStatus: "Unhealthy",
        ShouldRespectGracePeriod: true,
      });
    },
  };
}
