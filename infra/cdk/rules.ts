import { Duration } from "aws-cdk-lib";
import { type EventPattern, Rule, RuleTargetInput, Schedule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import type { IFunction } from "aws-cdk-lib/aws-lambda";
import type { Construct } from "constructs";

const patterns: Record<string, EventPattern> = {
  Groups: {
    source: ["aws.autoscaling"],
    detailType: [
      "EC2 Instance-terminate Lifecycle Action",
      "EC2 Instance-launch Lifecycle Action",
      "EC2 Instance Terminate Successful",
      "EC2 Auto Scaling Instance Refresh Started",
      "EC2 Auto Scaling Instance Refresh Succeeded",
      "EC2 Auto Scaling Instance Refresh Failed",
      "EC2 Auto Scaling Instance Refresh Cancelled",
      "EC2 Auto Scaling Instance Refresh Rollback Started",
      "EC2 Auto Scaling Instance Refresh Rollback Succeeded",
      "EC2 Auto Scaling Instance Refresh Rollback Failed",
    ],
  },
  Spot: {
    source: ["aws.ec2"],
    detailType: [
      "EC2 Spot Instance Interruption Warning",
      "EC2 Instance Rebalance Recommendation",
      "EC2 Capacity Reservation Instance Interruption Warning",
    ],
  },
  Health: {
    source: ["aws.health"],
    detailType: ["AWS Health Event"],
    detail: { service: ["EC2"], eventTypeCategory: ["scheduledChange"] },
  },
};

/** Each rule holds its permission to invoke the function. No rule names a group, so groups can come after them. */
export function addRules(scope: Construct, target: IFunction): Rule[] {
  return [
    ...Object.entries(patterns).map(
      ([id, eventPattern]) => new Rule(scope, `${id}Rule`, { eventPattern, targets: [new LambdaFunction(target)] }),
    ),
    new Rule(scope, "SweepRule", {
      schedule: Schedule.rate(Duration.minutes(1)),
      targets: [new LambdaFunction(target, { event: RuleTargetInput.fromObject({ action: "sweep" }) })],
    }),
  ];
}
