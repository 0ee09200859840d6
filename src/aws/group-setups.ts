import * as AutoScaling from "@aws-sdk/client-auto-scaling";
import { DescribeLaunchTemplateVersionsCommand, EC2Client } from "@aws-sdk/client-ec2";
import { DescribeTargetGroupsCommand, ElasticLoadBalancingV2Client } from "@aws-sdk/client-elastic-load-balancing-v2";
import { chunks } from "../base/collections.ts";
import type { Template } from "../model/group.ts";
import { templatesOf } from "./groups.ts";
import { type Account, clientConfig, inTime, unless } from "./operator.ts";

// What `roll` reads with the operator's rights before it starts a refresh. The function's bundle must not import this.

export type DesiredConfiguration = AutoScaling.DesiredConfiguration;

export interface GroupSetup {
  templates: Template[];
  /** The fewest capacity units that one of its instances counts for. */
  lightestWeight: number;
  /** What a refresh waits for by default once an instance is in service. */
  warmUpSeconds: number;
  /** Missing if no load balancer is attached. A Classic Load Balancer has no target group. */
  attached?: { targetGroups: string[] };
  /** The group's configuration as it is, but for the version of its launch template. */
  withVersion(version: string): { configuration: DesiredConfiguration; templates: Template[] };
}

export interface TemplateVersion {
  number: string;
  /** The image is a Systems Manager parameter. */
  ssmImage: boolean;
}

/** Describe gives a template's id and its name, and a request may hold only one. */
const byId = (spec: AutoScaling.LaunchTemplateSpecification | undefined, Version = spec?.Version) =>
  spec && { LaunchTemplateId: spec.LaunchTemplateId, Version };

function withVersion({ LaunchTemplate, MixedInstancesPolicy: policy }: AutoScaling.AutoScalingGroup, version: string) {
  if (!policy) return { LaunchTemplate: byId(LaunchTemplate, version) };
  const { LaunchTemplateSpecification: shared, Overrides } = policy.LaunchTemplate ?? {};
  const overrides = Overrides?.map((each) => ({
    ...each,
    LaunchTemplateSpecification: byId(each.LaunchTemplateSpecification, version),
  }));
  const template = { LaunchTemplateSpecification: byId(shared, version), Overrides: overrides };
  return { MixedInstancesPolicy: { ...policy, LaunchTemplate: template } };
}

function toSetup(raw: AutoScaling.AutoScalingGroup): GroupSetup {
  const weights = (raw.Instances ?? []).map(({ WeightedCapacity }) => Number(WeightedCapacity ?? 1));
  const attached = [raw.TargetGroupARNs, raw.LoadBalancerNames, raw.TrafficSources].some((list) => list?.length);
  const { DefaultInstanceWarmup: own = -1, HealthCheckGracePeriod = 0 } = raw;
  const templates = templatesOf(raw);
  return {
    templates,
    lightestWeight: weights.length > 0 ? Math.min(...weights) : 1,
    warmUpSeconds: own >= 0 ? own : HealthCheckGracePeriod,
    attached: attached ? { targetGroups: raw.TargetGroupARNs ?? [] } : undefined,
    withVersion: (version) => ({
      configuration: withVersion(raw, version),
      templates: templates.map((template) => ({ ...template, version })),
    }),
  };
}

export class GroupSetups {
  private readonly scaling: AutoScaling.AutoScalingClient;
  private readonly ec2: EC2Client;
  private readonly elb: ElasticLoadBalancingV2Client;

  constructor(account: Account) {
    this.scaling = new AutoScaling.AutoScalingClient(clientConfig(account));
    this.ec2 = new EC2Client(clientConfig(account));
    this.elb = new ElasticLoadBalancingV2Client(clientConfig(account));
  }

  async of(name: string): Promise<GroupSetup> {
    const answer = await this.scaling
      .send(new AutoScaling.DescribeAutoScalingGroupsCommand({ AutoScalingGroupNames: [name] }), inTime())
      .catch(unless(undefined, "autoscaling:DescribeAutoScalingGroups"));
    const [raw] = answer?.AutoScalingGroups ?? [];
    if (!raw) throw new Error(`your account and region have no group ${name}`);
    return toSetup(raw);
  }

  /** `undefined` if the template has no such version. */
  async version({ id }: Template, version: string): Promise<TemplateVersion | undefined> {
    const answer = await this.ec2
      .send(new DescribeLaunchTemplateVersionsCommand({ LaunchTemplateId: id, Versions: [version] }), inTime())
      .catch(unless("InvalidLaunchTemplateId.VersionNotFound", "ec2:DescribeLaunchTemplateVersions"));
    const [found] = answer?.LaunchTemplateVersions ?? [];
    const ssmImage = !!found?.LaunchTemplateData?.ImageId?.startsWith("resolve:ssm:");
    return found && { number: String(found.VersionNumber), ssmImage };
  }

  /** How long the slowest of these takes to call a registered target healthy. */
  async healthCheckSeconds(targetGroups: readonly string[]): Promise<number> {
    const read = (TargetGroupArns: string[]) =>
      this.elb
        .send(new DescribeTargetGroupsCommand({ TargetGroupArns }), inTime())
        .catch(unless(undefined, "elasticloadbalancing:DescribeTargetGroups"));
    const found = (await Promise.all(chunks(targetGroups, 20).map(read))).flatMap((page) => page?.TargetGroups ?? []);
    return Math.max(
      0,
      ...found.map((each) => (each.HealthCheckIntervalSeconds ?? 0) * (each.HealthyThresholdCount ?? 0)),
    );
  }
}
