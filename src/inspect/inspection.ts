import type { AwsApi } from "../aws/api.ts";
import { type Cloud, createCloud } from "../aws/cloud.ts";
import { type Rule, rulesAimedAt } from "../aws/rules.ts";
import type { Clock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Scope } from "../base/scope.ts";
import type { Settings } from "../config/settings.ts";
import { type Autoscaler, findAutoscalers } from "../kubernetes/autoscaler.ts";
import { Client } from "../kubernetes/client.ts";
import { type Cluster, createCluster } from "../kubernetes/cluster.ts";
import { functionMay, type Permission } from "../kubernetes/permissions.ts";
import type { Transport } from "../kubernetes/transport.ts";

/** The deployed function, or why the one who asks cannot see it. */
export type Deployed = { arn?: string; timeoutMs?: number; unreadable?: string; badSettings?: string };

interface Given {
  settings: Settings;
  scope: Scope;
  askedBy: "function" | "operator";
  deployed: Deployed;
}

/** All that one `check`, `status` or `plan` works with. None of them writes. */
export interface Inspection extends Given {
  clock: Clock;
  cloud: Cloud;
  cluster: Cluster;
  rulesAimedAt(functionArn: string): Promise<Rule[]>;
  functionMay(permission: Permission): Promise<boolean | undefined>;
  autoscalers(): Promise<Autoscaler[]>;
  /** As `v1.34.1-eks-abc1234`. */
  kubernetesVersion(): Promise<string | undefined>;
}

export function createInspection(aws: AwsApi, transport: Transport, given: Given): Inspection {
  const { scope, askedBy } = given;
  const client = new Client(transport, scope);
  return {
    ...given,
    clock: scope.clock,
    cloud: createCloud(aws, scope.clock),
    cluster: createCluster(transport, scope),
    rulesAimedAt: (functionArn) => rulesAimedAt(aws, functionArn),
    functionMay: (permission) => functionMay(client, askedBy, permission),
    autoscalers: () => findAutoscalers(client),
    kubernetesVersion: async () =>
      (await client.object<{ gitVersion?: string }>({ method: "GET", path: "/version" }))?.gitVersion,
  };
}

/** What could not be read. The rest of the answer is still given, with `null` where it would be a guess. */
export class Gaps {
  private readonly noted = new Set<string>();

  get errors(): string[] {
    return [...this.noted];
  }

  read<T>(what: string, reading: Promise<T>): Promise<T | undefined> {
    return reading.catch((error: unknown) => void this.noted.add(`${what} could not be read: ${messageOf(error)}`));
  }
}
