import {
  AutoScalingClient,
  DeleteLifecycleHookCommand,
  DescribeLifecycleHooksCommand,
} from "@aws-sdk/client-auto-scaling";
import { GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import { parseKnownFiles } from "@smithy/core/config";
import { SECOND } from "../base/clock.ts";
import { type Account, clientConfig, inTime, unless } from "./operator.ts";

// More calls that only the command makes. The function's bundle must not import this file.

const IDENTITY_TIMEOUT_MS = 10 * SECOND;
const CALL_TIMEOUT_MS = 60 * SECOND;

export const profileNames = async (): Promise<string[]> =>
  Object.keys(await parseKnownFiles({})).filter((name) => !/^(sso-session|services)\./.test(name));

export async function callerIdentity(account: Account): Promise<{ account?: string; arn?: string }> {
  const client = new STSClient(clientConfig(account));
  const { Account, Arn } = await client.send(new GetCallerIdentityCommand(), inTime(IDENTITY_TIMEOUT_MS));
  return { account: Account, arn: Arn };
}

export interface HookRemover {
  namesOn(group: string): Promise<string[]>;
  remove(group: string, hook: string): Promise<void>;
}

export function hookRemover(account: Account): HookRemover {
  // It goes through every group of a cluster, and so must outlast throttling.
  const client = new AutoScalingClient({ ...clientConfig(account), maxAttempts: 8 });
  return {
    async namesOn(AutoScalingGroupName) {
      const answer = await client
        .send(new DescribeLifecycleHooksCommand({ AutoScalingGroupName }), inTime(CALL_TIMEOUT_MS))
        .catch(unless(undefined, "autoscaling:DescribeLifecycleHooks"));
      return answer?.LifecycleHooks?.flatMap(({ LifecycleHookName }) => LifecycleHookName ?? []) ?? [];
    },
    async remove(AutoScalingGroupName, LifecycleHookName) {
      await client
        .send(new DeleteLifecycleHookCommand({ AutoScalingGroupName, LifecycleHookName }), inTime(CALL_TIMEOUT_MS))
        .catch(unless(undefined, "autoscaling:DeleteLifecycleHook"));
    },
  };
}
