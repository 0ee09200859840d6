import { type Clock, MINUTE, SECOND } from "../base/clock.ts";
import { chunks, mapLimited } from "../base/collections.ts";
import { Memo } from "../base/memo.ts";
import type { Cloud, TargetGroup, TargetState } from "../model/cloud.ts";
import { carriesClusterTag } from "../model/group.ts";
import type { AwsApi } from "./api.ts";
import { allPages, tagsOf } from "./paging.ts";
import { AwsError } from "./retry.ts";

const MAX_TAGGED_RESOURCES = 20;

/** Load balancer target groups. Each read serves all the drains of an invocation. */
export function createTargetGroups(aws: AwsApi, clock: Clock): Cloud["targetGroups"] {
  const inVpc = new Memo<TargetGroup[]>(clock, 5 * MINUTE);
  const tagged = new Memo<string[]>(clock, 5 * MINUTE);
  const targets = new Memo<Map<string, TargetState>>(clock, SECOND / 2);
  const readTargets = async (TargetGroupArn: string): Promise<Map<string, TargetState>> => {
    const states = new Map<string, TargetState>();
    try {
      const answer = await aws("elasticloadbalancing:DescribeTargetHealth", { TargetGroupArn });
      for (const { Target, TargetHealth } of answer.TargetHealthDescriptions ?? []) {
        // An instance can be in a group on several ports: the one furthest from gone counts.
        if (!Target?.Id || TargetHealth?.State === "unused" || states.get(Target.Id) === "registered") continue;
        states.set(Target.Id, TargetHealth?.State?.endsWith("draining") ? "draining" : "registered");
      }
    } catch (error) {
      if (!(error instanceof AwsError && error.code.startsWith("TargetGroupNotFound"))) throw error;
    }
    return states;
  };
  return {
    ofInstancesIn: (vpcId) =>
      inVpc.get(vpcId ?? "", () =>
        allPages(async (Marker) => {
          const page = await aws("elasticloadbalancing:DescribeTargetGroups", { PageSize: 400, Marker });
          const serving = page.TargetGroups?.filter(
            (raw) => raw.TargetType === "instance" && raw.LoadBalancerArns?.length && (!vpcId || raw.VpcId === vpcId),
          );
          return [
            serving?.map((raw) => ({ arn: raw.TargetGroupArn ?? "", name: raw.TargetGroupName ?? "" })),
            page.NextMarker,
          ];
        }),
      ),
    async taggedFor(cluster, arns) {
      const read = (ResourceArns: string[]) =>
        tagged.get(ResourceArns.join(), async () => {
          const { TagDescriptions = [] } = await aws("elasticloadbalancing:DescribeTags", { ResourceArns });
          return TagDescriptions.filter(({ Tags }) => {
            const tags = tagsOf(Tags);
            return tags.get("elbv2.k8s.aws/cluster") === cluster || carriesClusterTag(tags, cluster);
          }).map(({ ResourceArn = "" }) => ResourceArn);
        });
      return (await mapLimited(chunks(arns, MAX_TAGGED_RESOURCES), 5, read)).flat();
    },
    stateOf: async (instanceId, { arn }) =>
      (await targets.get(arn, () => readTargets(arn))).get(instanceId) ?? "absent",
  };
}
