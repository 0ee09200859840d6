import { type AutoScalingClient, DescribeAutoScalingGroupsCommand } from "@aws-sdk/client-auto-scaling";
import { SECOND } from "../base/clock.ts";
import { getOrAdd } from "../base/collections.ts";
import { type AwsAction, type AwsApi, callFor } from "./api.ts";
import { presignToken } from "./eks-token.ts";
import { type ParsedInstances, skipUnchangedInstances } from "./unchanged-instances.ts";

export interface Sdk {
  api: AwsApi;
  /** A Kubernetes bearer token for EKS or aws-iam-authenticator. */
  clusterToken(clusterId: string): Promise<string>;
  /** Closes kept connections, which would be dead after Lambda has frozen the process. The SDK stays usable. */
  disconnect(): void;
}

/** The table pairs each command with its client and `AwsApi` types each call, so here one shape serves for all. */
type Client = Pick<AutoScalingClient, "config" | "destroy"> & {
  send(command: object, options: object): Promise<never>;
};
type Call = [new (config: object) => Client, new (input: object) => object];

// A heartbeat must be retried well within the shortest hook; a page of groups may hold thousands of instances.
const timeoutOf = (action: AwsAction): number =>
  (/:Describe(AutoScalingGroups|Instances)$/.test(action) ? 15 : 5) * SECOND;

export function createSdk(where: { region?: string; profile?: string } = {}): Sdk {
  // The SDK is bundled, so its notice about the Node versions that later releases need concerns nobody who runs this.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const clients = new Map<Call[0], Client>();
  const parsed: ParsedInstances = new Map();
  const callOf = (action: AwsAction, input: object = {}) => {
    const [Class, Command] = callFor(action, input) as unknown as Call;
    const config = { ...where, maxAttempts: 1, requestHandler: { connectionTimeout: 3 * SECOND } };
    return { client: getOrAdd(clients, Class, () => new Class(config)), Command };
  };

  return {
    api(action, input) {
      const { client, Command } = callOf(action, input);
      const command = new Command(input);
      if (command instanceof DescribeAutoScalingGroupsCommand) skipUnchangedInstances(command, parsed);
      return client.send(command, { abortSignal: AbortSignal.timeout(timeoutOf(action)) });
    },
    async clusterToken(clusterId) {
      const { region, credentials, sha256 } = callOf("autoscaling:DescribeAutoScalingGroups").client.config;
      return presignToken(clusterId, { region: await region(), credentials, sha256 });
    },
    disconnect() {
      for (const client of clients.values()) client.destroy();
    },
  };
}
