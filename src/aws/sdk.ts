import * as AutoScaling from "@aws-sdk/client-auto-scaling";
import * as Ec2 from "@aws-sdk/client-ec2";
import * as Eks from "@aws-sdk/client-eks";
import * as Elb from "@aws-sdk/client-elastic-load-balancing-v2";
import * as Events from "@aws-sdk/client-eventbridge";
import * as Secrets from "@aws-sdk/client-secrets-manager";
import * as Sns from "@aws-sdk/client-sns";
import { SECOND } from "../base/clock.ts";
import type { AwsAction, AwsApi, AwsCalls } from "./api.ts";
import { presignToken } from "./eks-token.ts";

export interface Sdk {
  api: AwsApi;
  /** A Kubernetes bearer token for EKS or aws-iam-authenticator. */
  clusterToken(clusterId: string): Promise<string>;
  /** Closes kept connections, which would be dead after Lambda has frozen the process. The SDK stays usable. */
  disconnect(): void;
}

type Calls = {
  [Action in AwsAction]: (input: AwsCalls[Action][0], options: SendOptions) => Promise<AwsCalls[Action][1]>;
};
type SendOptions = { abortSignal: AbortSignal };

// A heartbeat must be retried well within the shortest hook; a page of groups may hold thousands of instances.
const timeoutOf = (action: AwsAction): number =>
  (/:Describe(AutoScalingGroups|Instances)$/.test(action) ? 15 : 5) * SECOND;

export function createSdk(where: { region?: string; profile?: string } = {}): Sdk {
  // The SDK is bundled, so its notice about the Node versions that later releases need concerns nobody who runs this.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const made: Array<{ destroy(): void }> = [];
  const lazy = <Client extends { destroy(): void }>(Class: new (config: object) => Client): (() => Client) => {
    let client: Client | undefined;
    return () => {
      if (!client) {
        client = new Class({ ...where, maxAttempts: 1, requestHandler: { connectionTimeout: 3 * SECOND } });
        made.push(client);
      }
      return client;
    };
  };
  const scaling = lazy(AutoScaling.AutoScalingClient);
  const ec2 = lazy(Ec2.EC2Client);
  const eks = lazy(Eks.EKSClient);
  const elb = lazy(Elb.ElasticLoadBalancingV2Client);
  const events = lazy(Events.EventBridgeClient);
  const secrets = lazy(Secrets.SecretsManagerClient);
  const sns = lazy(Sns.SNSClient);

  const calls: Calls = {
    "autoscaling:CancelInstanceRefresh": (input, options) =>
      scaling().send(new AutoScaling.CancelInstanceRefreshCommand(input), options),
    "autoscaling:CompleteLifecycleAction": (input, options) =>
      scaling().send(new AutoScaling.CompleteLifecycleActionCommand(input), options),
    "autoscaling:DescribeAutoScalingGroups": (input, options) =>
      scaling().send(new AutoScaling.DescribeAutoScalingGroupsCommand(input), options),
    "autoscaling:DescribeAutoScalingInstances": (input, options) =>
      scaling().send(new AutoScaling.DescribeAutoScalingInstancesCommand(input), options),
    "autoscaling:DescribeInstanceRefreshes": (input, options) =>
      scaling().send(new AutoScaling.DescribeInstanceRefreshesCommand(input), options),
    "autoscaling:DescribeLifecycleHooks": (input, options) =>
      scaling().send(new AutoScaling.DescribeLifecycleHooksCommand(input), options),
    "autoscaling:DescribeScalingActivities": (input, options) =>
      scaling().send(new AutoScaling.DescribeScalingActivitiesCommand(input), options),
    "autoscaling:DescribeWarmPool": (input, options) =>
      scaling().send(new AutoScaling.DescribeWarmPoolCommand(input), options),
    "autoscaling:RecordLifecycleActionHeartbeat": (input, options) =>
      scaling().send(new AutoScaling.RecordLifecycleActionHeartbeatCommand(input), options),
    "autoscaling:SetInstanceHealth": (input, options) =>
      scaling().send(new AutoScaling.SetInstanceHealthCommand(input), options),
    "ec2:DescribeInstanceStatus": (input, options) => ec2().send(new Ec2.DescribeInstanceStatusCommand(input), options),
    "ec2:DescribeInstances": (input, options) => ec2().send(new Ec2.DescribeInstancesCommand(input), options),
    "ec2:DescribeLaunchTemplates": (input, options) =>
      ec2().send(new Ec2.DescribeLaunchTemplatesCommand(input), options),
    "eks:DescribeCluster": (input, options) => eks().send(new Eks.DescribeClusterCommand(input), options),
    "elasticloadbalancing:DescribeTags": (input, options) => elb().send(new Elb.DescribeTagsCommand(input), options),
    "elasticloadbalancing:DescribeTargetGroups": (input, options) =>
      elb().send(new Elb.DescribeTargetGroupsCommand(input), options),
    "elasticloadbalancing:DescribeTargetHealth": (input, options) =>
      elb().send(new Elb.DescribeTargetHealthCommand(input), options),
    "events:DescribeRule": (input, options) => events().send(new Events.DescribeRuleCommand(input), options),
    "events:ListRuleNamesByTarget": (input, options) =>
      events().send(new Events.ListRuleNamesByTargetCommand(input), options),
    "secretsmanager:GetSecretValue": (input, options) =>
      secrets().send(new Secrets.GetSecretValueCommand(input), options),
    "sns:Publish": (input, options) => sns().send(new Sns.PublishCommand(input), options),
  };

  return {
    api: (action, input) => calls[action](input, { abortSignal: AbortSignal.timeout(timeoutOf(action)) }),
    async clusterToken(clusterId) {
      const { region, credentials, sha256 } = scaling().config;
      return presignToken(clusterId, { region: await region(), credentials, sha256 });
    },
    disconnect() {
      for (const client of made) client.destroy();
    },
  };
}
