import type { ActivitiesType } from "@aws-sdk/client-auto-scaling";
import type { Clock } from "../base/clock.ts";
import { SECOND } from "../base/clock.ts";
import { Memo } from "../base/memo.ts";
import type { AwsApi } from "./api.ts";
import { AwsError } from "./retry.ts";

export type HookResult = "CONTINUE" | "ABANDON";

export interface Hook {
  name: string;
  on: "launch" | "terminate";
  heartbeatTimeout: number;
  globalTimeout: number;
  defaultResult: string;
}

/** One instance's wait on one hook. Without a token it means whichever wait is open now. */
export interface ActionAddress {
  group: string;
  hook: string;
  instanceId: string;
  token?: string;
}

export interface Activity {
  startedAt: number;
  isLaunch: boolean;
}

// Open activities come first, so this many pages hold those of a very large group.
const MAX_ACTIVITY_PAGES = 20;

const addressed = ({ group, hook, instanceId, token }: ActionAddress) => ({
  AutoScalingGroupName: group,
  LifecycleHookName: hook,
  InstanceId: instanceId,
  LifecycleActionToken: token,
});

async function wasOpen(call: Promise<unknown>): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error) {
    const refused = error instanceof AwsError && error.code === "ValidationError";
    if (refused && /No active Lifecycle Action|not found|No Lifecycle Hook/i.test(error.message)) return false;
    throw error;
  }
}

/** Lifecycle hooks and their open actions. */
export class Hooks {
  private readonly aws: AwsApi;
  private readonly hooks: Memo<Hook[]>;
  private readonly activityPages: Memo<ActivitiesType>;

  constructor(aws: AwsApi, clock: Clock) {
    this.aws = aws;
    this.hooks = new Memo(clock, 30 * SECOND);
    this.activityPages = new Memo(clock, 30 * SECOND);
  }

  of(group: string): Promise<Hook[]> {
    return this.hooks.get(group, async () => {
      const answer = await this.aws("autoscaling:DescribeLifecycleHooks", { AutoScalingGroupName: group });
      return (answer.LifecycleHooks ?? []).map((raw) => {
        const heartbeatSeconds = raw.HeartbeatTimeout ?? 3600;
        return {
          name: raw.LifecycleHookName ?? "",
          on: raw.LifecycleTransition === "autoscaling:EC2_INSTANCE_LAUNCHING" ? "launch" : "terminate",
          heartbeatTimeout: heartbeatSeconds * SECOND,
          globalTimeout: (raw.GlobalTimeout ?? Math.min(172_800, 100 * heartbeatSeconds)) * SECOND,
          defaultResult: raw.DefaultResult ?? "ABANDON",
        };
      });
    });
  }

  /** False if there is no such open action. */
  heartbeat(action: ActionAddress): Promise<boolean> {
    return wasOpen(this.aws("autoscaling:RecordLifecycleActionHeartbeat", addressed(action)));
  }

  /** False if there is no such open action. */
  complete(action: ActionAddress, result: HookResult): Promise<boolean> {
    const input = { ...addressed(action), LifecycleActionResult: result };
    return wasOpen(this.aws("autoscaling:CompleteLifecycleAction", input));
  }

  /** The instance's open scaling activity: no wait of that activity is older. */
  async openActivity(group: string, instanceId: string, maxAgeMs?: number): Promise<Activity | undefined> {
    let NextToken: string | undefined;
    for (let pages = 0; pages < MAX_ACTIVITY_PAGES; pages++) {
      const input = { AutoScalingGroupName: group, MaxRecords: 100, NextToken };
      const read = () => this.aws("autoscaling:DescribeScalingActivities", input);
      const page = await this.activityPages.get(JSON.stringify(input), read, maxAgeMs);
      const newest = page.Activities?.find(({ Description }) => Description?.endsWith(` ${instanceId}`));
      if (newest) {
        const { StartTime, EndTime, Description = "" } = newest;
        return StartTime && !EndTime
          ? { startedAt: StartTime.getTime(), isLaunch: Description.startsWith("Launching") }
          : undefined;
      }
      NextToken = page.NextToken;
      if (!NextToken) break;
    }
    return undefined;
  }
}
