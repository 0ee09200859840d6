import type { InstanceState } from "@aws-sdk/client-elastic-load-balancing";
import type { TargetState } from "../model/load-balancer.ts";
import type { AwsApi } from "./api.ts";
import type { BalancerSource } from "./load-balancers.ts";
import { allPages } from "./paging.ts";

/** An instance that drains is still `InService`: only the description tells. */
function stateOf({ State, Description = "" }: InstanceState): TargetState | undefined {
  if (Description.includes("not currently registered")) return undefined;
  if (Description.includes("deregistration currently in progress")) return "draining";
  return State === "InService" ? "healthy" : "registered";
}

export const classicLoadBalancers = (aws: AwsApi): BalancerSource => ({
  list: () =>
    allPages(async (Marker) => {
      const page = await aws("elasticloadbalancing:DescribeLoadBalancers", { PageSize: 400, Marker });
      return [
        page.LoadBalancerDescriptions?.map(({ LoadBalancerName = "", VPCId }) => ({
          address: LoadBalancerName,
          title: `Classic Load Balancer ${LoadBalancerName}`,
          lingers: false,
          vpcId: VPCId,
        })),
        page.NextMarker,
      ];
    }),
  async tags(LoadBalancerNames) {
    const { TagDescriptions = [] } = await aws("elasticloadbalancing:DescribeTags", { LoadBalancerNames });
    return TagDescriptions.map((each) => ["LoadBalancerName" in each ? each.LoadBalancerName : undefined, each.Tags]);
  },
  async targets(LoadBalancerName) {
    const { InstanceStates = [] } = await aws("elasticloadbalancing:DescribeInstanceHealth", { LoadBalancerName });
    return InstanceStates.map((each) => [each.InstanceId, stateOf(each)]);
  },
});
