import type { Account } from "./account.ts";
import { invalid, required } from "./errors.ts";
import { findGroup, type Group, inPool, type Member, membersOf } from "./groups.ts";
import { TRANSITIONS } from "./hooks.ts";

const byOrder = (a, b) => a.order - b.order;

const template = (group: Group, version) => ({
  LaunchTemplateId: group.templateId,
  LaunchTemplateName: group.name,
  Version: String(version),
});

const launchedFrom = (group: Group, version) =>
  group.launchConfiguration
    ? { LaunchConfigurationName: `${group.name}-${version}` }
    : { LaunchTemplate: template(group, version) };

const weighted = ({ weights }: Group, type: string) => weights && { WeightedCapacity: String(weights[type]) };

const overrides = (group: Group) =>
  group.instanceRequirements
    ? [{ InstanceRequirements: { VCpuCount: { Min: 2 }, MemoryMiB: { Min: 8192 } } }]
    : group.instanceTypes.map((InstanceType) => ({
        InstanceType,
        ImageId: group.imageOverride,
        ...weighted(group, InstanceType),
      }));

const instance = (member: Member) => ({
  InstanceId: member.id,
  InstanceType: member.machine.instanceType,
  AvailabilityZone: member.machine.zone,
  LifecycleState: member.state,
  HealthStatus: member.healthy ? "Healthy" : "Unhealthy",
  ...launchedFrom(member.group, member.machine.templateVersion),
  ImageId: member.machine.imageOverride,
  ProtectedFromScaleIn: member.protectedFromScaleIn,
  ...weighted(member.group, member.machine.instanceType),
});

const poolConfiguration = ({ warmPool }: Group) =>
  warmPool && {
    MinSize: warmPool.minSize ?? 0,
    MaxGroupPreparedCapacity: warmPool.maxPrepared,
    PoolState: warmPool.state,
    InstanceReusePolicy: { ReuseOnScaleIn: warmPool.reuse ?? false },
  };

export const describeActivity = ({ order: _order, ...activity }) => activity;

function describeGroup(account: Account, group: Group, withInstances: boolean) {
  const own = template(group, group.templateVersion);
  return {
    AutoScalingGroupName: group.name,
    AutoScalingGroupARN: group.arn,
    ...(group.mixedInstances
      ? {
          MixedInstancesPolicy: {
            LaunchTemplate: { LaunchTemplateSpecification: own, Overrides: overrides(group) },
          },
        }
      : launchedFrom(group, group.templateVersion)),
    MinSize: group.min,
    MaxSize: group.max,
    DesiredCapacity: group.desired,
    DefaultCooldown: 300,
    DefaultInstanceWarmup: group.warmupSeconds,
    AvailabilityZones: ["a", "b", "c"].map((letter) => account.region + letter),
    TargetGroupARNs: [...group.targetGroupArns],
    HealthCheckType: "EC2",
    HealthCheckGracePeriod: 0,
    CreatedTime: new Date(group.createdAt),
    Instances: withInstances
      ? membersOf(group)
          .filter((member) => !inPool(member))
          .map(instance)
      : [],
    SuspendedProcesses: [...group.suspended].map((ProcessName) => ({
      ProcessName,
      SuspensionReason: "User suspended",
    })),
    Tags: Object.entries(group.tags).map(([Key, Value]) => ({
      ResourceId: group.name,
      ResourceType: "auto-scaling-group",
      Key,
      Value,
      PropagateAtLaunch: true,
    })),
    CapacityRebalance: group.capacityRebalance,
    WarmPoolConfiguration: poolConfiguration(group),
    WarmPoolSize: group.warmPool && membersOf(group).filter(inPool).length,
    InstanceLifecyclePolicy: {
      RetentionTriggers: { TerminateHookAbandon: group.retainOnAbandon ? "retain" : "terminate" },
    },
    Status: group.deleting ? "Delete in progress" : undefined,
  };
}

/** Filters are joined by "and", the values of one filter by "or". */
export function tagFilter({ Name, Values = [] }) {
  if (Name === "tag-key") return ({ tags }) => Values.some((key) => Object.hasOwn(tags, key));
  if (Name === "tag-value") return ({ tags }) => Object.values(tags).some((value) => Values.includes(value));
  if (Name?.startsWith("tag:")) return ({ tags }) => Values.includes(tags[Name.slice("tag:".length)]);
  return undefined;
}

function activityFilter({ Name, Values }) {
  if (Name === "Status") return ({ StatusCode }) => Values.includes(StatusCode);
  if (Name === "StartTimeLowerBound") return ({ StartTime }) => StartTime >= new Date(Values[0]);
  if (Name === "StartTimeUpperBound") return ({ StartTime }) => StartTime <= new Date(Values[0]);
  return undefined;
}

function matching(items, filters = [], toTest) {
  const tests = filters.map((filter) => {
    const test = toTest(filter);
    if (!test) throw invalid(`Filter type ${filter.Name} is not correct.`);
    return test;
  });
  return items.filter((item) => tests.every((test) => test(item)));
}

export const autoScalingReads = {
  DescribeAutoScalingGroups(
    account: Account,
    { AutoScalingGroupNames: names, Filters, IncludeInstances = true, NextToken, MaxRecords },
  ) {
    if (names?.length > (MaxRecords ?? 50)) throw invalid("The number of group names exceeds the page size");
    const named = [...account.groups.values()].filter(({ name }) => !names?.length || names.includes(name));
    const { items, token } = account.page(matching(named, Filters, tagFilter), NextToken, MaxRecords, {
      usual: 50,
      most: 100,
    });
    return {
      AutoScalingGroups: items.map((group) => describeGroup(account, group, IncludeInstances)),
      NextToken: token,
    };
  },
  DescribeAutoScalingInstances(account: Account, { InstanceIds: ids, NextToken, MaxRecords }) {
    if (ids?.length > 50) throw invalid("The number of instance ids that may be passed in is limited to 50");
    const all = ids?.length
      ? [...new Set(ids)].flatMap((id) => account.members.get(id) ?? []).sort(byOrder)
      : [...account.members.values()];
    const { items, token } = account.page(all, NextToken, MaxRecords, { usual: 50, most: 50 });
    const AutoScalingInstances = items.map((member) => ({
      ...instance(member),
      AutoScalingGroupName: member.group.name,
      HealthStatus: member.healthy ? "HEALTHY" : "UNHEALTHY",
    }));
    return { AutoScalingInstances, NextToken: token };
  },
  DescribeWarmPool(account: Account, input) {
    required(input, "AutoScalingGroupName");
    const group = findGroup(account, input.AutoScalingGroupName);
    const { items, token } = account.page(membersOf(group).filter(inPool), input.NextToken, input.MaxRecords, {
      usual: 50,
      most: 50,
    });
    return { WarmPoolConfiguration: poolConfiguration(group), Instances: items.map(instance), NextToken: token };
  },
  DescribeLifecycleHooks(account: Account, input) {
    required(input, "AutoScalingGroupName");
    const group = findGroup(account, input.AutoScalingGroupName);
    const names = input.LifecycleHookNames;
    const LifecycleHooks = [...group.hooks.values()]
      .filter(({ name }) => !names?.length || names.includes(name))
      .map((hook) => ({
        LifecycleHookName: hook.name,
        AutoScalingGroupName: group.name,
        LifecycleTransition: TRANSITIONS[hook.transition],
        NotificationMetadata: hook.metadata,
        HeartbeatTimeout: hook.heartbeatSeconds,
        GlobalTimeout: hook.globalSeconds,
        DefaultResult: hook.defaultResult,
      }));
    return { LifecycleHooks };
  },
  DescribeScalingActivities(
    account: Account,
    { AutoScalingGroupName: name, ActivityIds: ids, Filters, NextToken, MaxRecords },
  ) {
    const all = name
      ? findGroup(account, name).activities
      : [...account.groups.values()].flatMap(({ activities }) => activities).sort(byOrder);
    const chosen = matching(all, Filters, activityFilter).filter(
      ({ ActivityId }) => !ids?.length || ids.includes(ActivityId),
    );
    const { items, token } = account.page(chosen.reverse(), NextToken, MaxRecords, {
      usual: 100,
      most: 100,
      newestFirst: true,
    });
    return { Activities: items.map(describeActivity), NextToken: token };
  },
};
