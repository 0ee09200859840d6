import {
  AutoScalingClient,
  type DesiredConfiguration,
  StartInstanceRefreshCommand,
  TerminateInstanceInAutoScalingGroupCommand,
} from "@aws-sdk/client-auto-scaling";
import { GetFunctionConfigurationCommand, InvokeCommand, LambdaClient } from "@aws-sdk/client-lambda";
import { MINUTE, SECOND } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";

// The calls that only the command makes. The function's bundle must not import this file.

export interface Account {
  region?: string;
  profile?: string;
}

export interface FunctionConfiguration {
  arn: string;
  timeoutMs: number;
  environment: Record<string, string>;
  logGroup?: string;
}

export interface RefreshPreferences {
  MinHealthyPercentage: number;
  MaxHealthyPercentage: number;
  SkipMatching: boolean;
  InstanceWarmup?: number;
  CheckpointPercentages?: number[];
  CheckpointDelay?: number;
  BakeTime?: number;
  AlarmSpecification?: { Alarms: string[] };
  AutoRollback?: boolean;
}

export type Invoked = { answer: unknown } | { failure: string };

const CALL_TIMEOUT_MS = 20 * SECOND;
/** A plan may read a large cluster's pods for over four minutes. */
const ANSWER_TIMEOUT_MS = 8 * MINUTE;

export const inTime = (ms = CALL_TIMEOUT_MS) => ({ abortSignal: AbortSignal.timeout(ms) });
export const clientConfig = (account: Account) => {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  return { ...account, requestHandler: { connectionTimeout: 3 * SECOND } };
};

/** Turns the `expected` error into `undefined`, and names the call in any other. */
export const unless =
  (expected: string | undefined, action: string) =>
  (error: unknown): undefined => {
    const { name } = error as Error;
    if (expected && name.startsWith(expected)) return undefined;
    throw new Error(`${action} failed: ${name}: ${messageOf(error)}`);
  };

/** The region that the environment or the profile names, if either does. */
export const configuredRegion = (profile: string | undefined): Promise<string | undefined> =>
  new LambdaClient(clientConfig({ profile })).config.region().catch(() => undefined);

export class OperatorCalls {
  private readonly lambda: LambdaClient;
  private readonly scaling: AutoScalingClient;

  constructor(account: Account) {
    this.lambda = new LambdaClient(clientConfig(account));
    this.scaling = new AutoScalingClient(clientConfig(account));
  }

  /** `undefined` if there is no such function. The environment holds a secret. */
  async readFunction(FunctionName: string): Promise<FunctionConfiguration | undefined> {
    const raw = await this.lambda
      .send(new GetFunctionConfigurationCommand({ FunctionName }), inTime())
      .catch(unless("ResourceNotFound", "lambda:GetFunctionConfiguration"));
    if (!raw) return undefined;
    if (raw.Environment?.Error) throw new Error(`its environment is encrypted: ${raw.Environment.Error.ErrorCode}`);
    const environment = raw.Environment?.Variables ?? {};
    return {
      arn: raw.FunctionArn ?? "",
      timeoutMs: (raw.Timeout ?? 0) * SECOND,
      environment,
      logGroup: raw.LoggingConfig?.LogGroup,
    };
  }

  /** `undefined` if there is no such function. */
  async invoke(FunctionName: string, payload: object): Promise<Invoked | undefined> {
    const raw = await this.lambda
      .send(new InvokeCommand({ FunctionName, Payload: JSON.stringify(payload) }), inTime(ANSWER_TIMEOUT_MS))
      .catch(unless("ResourceNotFound", "lambda:InvokeFunction"));
    if (!raw) return undefined;
    const answer = JSON.parse(new TextDecoder().decode(raw.Payload) || "null");
    return raw.FunctionError ? { failure: String(answer?.errorMessage ?? raw.FunctionError) } : { answer };
  }

  /** The group launches another in its place. */
  async terminate(InstanceId: string): Promise<void> {
    const input = { InstanceId, ShouldDecrementDesiredCapacity: false };
    await this.scaling
      .send(new TerminateInstanceInAutoScalingGroupCommand(input), inTime())
      .catch(unless(undefined, "autoscaling:TerminateInstanceInAutoScalingGroup"));
  }

  /** The refresh's id, or `undefined` if one is running already. */
  async startRefresh(
    AutoScalingGroupName: string,
    Preferences: RefreshPreferences,
    DesiredConfiguration?: DesiredConfiguration,
  ): Promise<string | undefined> {
    const started = await this.scaling
      .send(new StartInstanceRefreshCommand({ AutoScalingGroupName, Preferences, DesiredConfiguration }), inTime())
      .catch(unless("InstanceRefreshInProgress", "autoscaling:StartInstanceRefresh"));
    return started?.InstanceRefreshId;
  }
}
