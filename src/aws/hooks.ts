import type { ActivitiesType } from "@aws-sdk/client-auto-scaling";
import { type Clock, SECOND } from "../base/clock.ts";
import { Memo } from "../base/memo.ts";
import type { Cloud } from "../model/cloud.ts";
import { type ActionAddress, type Hook, TRANSITIONS } from "../model/hook.ts";
import type { AwsApi } from "./api.ts";
import { AwsError } from "./retry.ts";

// Open activities come first, so this many pages hold those of a very large group.
const MAX_ACTIVITY_PAGES = 20;

const addressed = ({ group, hook, instanceId, token }: ActionAddress) => ({
  AutoScalingGroupName: group,
  LifecycleHookName: hook,
  InstanceId: instanceId,
  LifecycleActionToken: token,
});

const isByRefresh = ({ Cause = "" }: { Cause?: string }): boolean => /instance refresh/i.test(Cause);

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
export function createHooks(aws: AwsApi, clock: Clock): Cloud["hooks"] {
  const hooks = new Memo<Hook[]>(clock, 30 * SECOND);
  const activityPages = new Memo<ActivitiesType>(clock, 30 * SECOND);
  const activitiesOf = (group: string, NextToken?: string, maxAgeMs?: number): Promise<ActivitiesType> => {
    const input = { AutoScalingGroupName: group, MaxRecords: 100, NextToken };
    return activityPages.get(
      JSON.stringify(input),
      () => aws("autoscaling:DescribeScalingActivities", input),
      maxAgeMs,
    );
  };
  return {
    of(group) {
      return hooks.get(group, async () => {
        const answer = await aws("autoscaling:DescribeLifecycleHooks", { AutoScalingGroupName: group });
        return (answer.LifecycleHooks ?? []).map((raw) => {
          const heartbeatSeconds = raw.HeartbeatTimeout ?? 3600;
          return {
            name: raw.LifecycleHookName ?? "",
            on: raw.LifecycleTransition === TRANSITIONS.launch ? "launch" : "terminate",
            heartbeatTimeout: heartbeatSeconds * SECOND,
            globalTimeout: (raw.GlobalTimeout ?? Math.min(172_800, 100 * heartbeatSeconds)) * SECOND,
            defaultResult: raw.DefaultResult ?? "ABANDON",
          };
        });
      });
    },
    async put(group, { name, on, heartbeatTimeout, defaultResult }) {
      await aws("autoscaling:PutLifecycleHook", {
        AutoScalingGroupName: group,
        LifecycleHookName: name,
        LifecycleTransition: TRANSITIONS[on],
        HeartbeatTimeout: heartbeatTimeout / SECOND,
        DefaultResult: defaultResult,
      });
    },
    heartbeat: (action) => wasOpen(aws("autoscaling:RecordLifecycleActionHeartbeat", addressed(action))),
    complete(action, result) {
      const input = { ...addressed(action), LifecycleActionResult: result };
      return wasOpen(aws("autoscaling:CompleteLifecycleAction", input));
    },
    async lastReplacementAt(group) {
      const ends = (await activitiesOf(group)).Activities?.filter(isByRefresh).map(({ EndTime }) => EndTime?.getTime());
      return ends?.length && !ends.includes(undefined) ? Math.max(...(ends as number[])) : undefined;
    },
    async openActivity(group, instanceId, maxAgeMs) {
      let NextToken: string | undefined;
      for (let pages = 0; pages < MAX_ACTIVITY_PAGES; pages++) {
        const page = await activitiesOf(group, NextToken, maxAgeMs);
        const newest = page.Activities?.find(({ Description }) => Description?.endsWith(` ${instanceId}`));
        if (newest) {
          const { StartTime, EndTime, Description = "" } = newest;
          return StartTime && !EndTime
            ? {
                startedAt: StartTime.getTime(),
                isLaunch: Description.startsWith("Launching"),
                byRefresh: isByRefresh(newest),
              }
            : undefined;
        }
        NextToken = page.NextToken;
        if (!NextToken) break;
      }
      return undefined;
    },
  };
}
