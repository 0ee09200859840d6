import type { Clock } from "../base/clock.ts";
import { MINUTE, SECOND } from "../base/clock.ts";
import { chunks, mapLimited } from "../base/collections.ts";
import { Memo } from "../base/memo.ts";
import type { AwsApi } from "./api.ts";
import { carriesClusterTag } from "./groups.ts";
import { allPages, tagsOf } from "./paging.ts";
import { AwsError } from "./retry.ts";

export interface TargetGroup {
  arn: string;
  name: string;
}

export type TargetState = "registered" | "draining" | "absent";

const MAX_TAGGED_RESOURCES = 20;

/** Load balancer target groups. Each read serves all the drains of an invocation. */
export class TargetGroups {
  private readonly aws: AwsApi;
  private readonly inVpc: Memo<TargetGroup[]>;
  private readonly tagged: Memo<string[]>;
  private readonly targets: Memo<Map<string, TargetState>>;

  constructor(aws: AwsApi, clock: Clock) {
    this.aws = aws;
    this.inVpc = new Memo(clock, 5 * MINUTE);
    this.tagged = new Memo(clock, 5 * MINUTE);
    this.targets = new Memo(clock, SECOND / 2);
  }

  /** Those that can send traffic to an instance in this VPC. */
  ofInstancesIn(vpcId: string | undefined): Promise<TargetGroup[]> {
    return this.inVpc.get(vpcId ?? "", () =>
      allPages(async (Marker) => {
        const page = await this.aws("elasticloadbalancing:DescribeTargetGroups", { PageSize: 400, Marker });
        const serving = page.TargetGroups?.filter(
          (raw) => raw.TargetType === "instance" && raw.LoadBalancerArns?.length && (!vpcId || raw.VpcId === vpcId),
        );
        return [
          serving?.map((raw) => ({ arn: raw.TargetGroupArn ?? "", name: raw.TargetGroupName ?? "" })),
          page.NextMarker,
        ];
      }),
    );
  }

  /** Those of `arns` that one of the cluster's controllers has tagged. */
  async taggedFor(cluster: string, arns: readonly string[]): Promise<string[]> {
    const read = (ResourceArns: string[]) =>
      this.tagged.get(ResourceArns.join(), async () => {
        const { TagDescriptions = [] } = await this.aws("elasticloadbalancing:DescribeTags", { ResourceArns });
        return TagDescriptions.filter(({ Tags }) => {
          const tags = tagsOf(Tags);
          return tags.get("elbv2.k8s.aws/cluster") === cluster || carriesClusterTag(tags, cluster);
        }).map(({ ResourceArn = "" }) => ResourceArn);
      });
    return (await mapLimited(chunks(arns, MAX_TAGGED_RESOURCES), 5, read)).flat();
  }

  async stateOf(instanceId: string, { arn }: TargetGroup): Promise<TargetState> {
    return (await this.targets.get(arn, () => this.readTargets(arn))).get(instanceId) ?? "absent";
  }

  private async readTargets(TargetGroupArn: string): Promise<Map<string, TargetState>> {
    const states = new Map<string, TargetState>();
    try {
      const answer = await this.aws("elasticloadbalancing:DescribeTargetHealth", { TargetGroupArn });
      for (const { Target, TargetHealth } of answer.TargetHealthDescriptions ?? []) {
        // An instance can be in a group on several ports: the one furthest from gone counts.
        if (!Target?.Id || TargetHealth?.State === "unused" || states.get(Target.Id) === "registered") continue;
        states.set(Target.Id, TargetHealth?.State?.endsWith("draining") ? "draining" : "registered");
      }
    } catch (error) {
      if (!(error instanceof AwsError && error.code.startsWith("TargetGroupNotFound"))) throw error;
    }
    return states;
  }
}
