import type { Clock } from "../base/clock.ts";
import { SECOND } from "../base/clock.ts";
import { Memo } from "../base/memo.ts";
import type { AwsApi } from "./api.ts";
import { type Template, templatesOf } from "./groups.ts";
import { AwsError } from "./retry.ts";

export interface Refresh {
  id: string;
  status: string;
  statusReason?: string;
  percentComplete?: number;
  startedAt: number;
  skipMatching: boolean;
  /** Empty when the refresh rolls out the group's own configuration. */
  templates: Template[];
}

export const isRollingOut = ({ status }: Refresh): boolean => ["Pending", "InProgress", "Baking"].includes(status);
export const isRollingBack = ({ status }: Refresh): boolean => status === "RollbackInProgress";

/** Instance refreshes, and the launch template versions that they aim for. */
export class Refreshes {
  private readonly aws: AwsApi;
  private readonly newest: Memo<Refresh | undefined>;

  constructor(aws: AwsApi, clock: Clock) {
    this.aws = aws;
    this.newest = new Memo(clock, 5 * SECOND);
  }

  /** Only the newest can be active. */
  latest(group: string): Promise<Refresh | undefined> {
    return this.newest.get(group, async () => {
      let NextToken: string | undefined;
      do {
        const input = { AutoScalingGroupName: group, MaxRecords: 1, NextToken };
        const page = await this.aws("autoscaling:DescribeInstanceRefreshes", input);
        const [raw] = page.InstanceRefreshes ?? [];
        if (raw) {
          return {
            id: raw.InstanceRefreshId ?? "",
            status: raw.Status ?? "",
            statusReason: raw.StatusReason,
            percentComplete: raw.PercentageComplete,
            // A pending refresh has no start yet: every instance is older than it.
            startedAt: raw.StartTime?.getTime() ?? Number.POSITIVE_INFINITY,
            skipMatching: raw.Preferences?.SkipMatching ?? false,
            templates: templatesOf(raw.DesiredConfiguration ?? {}),
          };
        }
        NextToken = page.NextToken;
      } while (NextToken);
      return undefined;
    });
  }

  /** The id of the refresh that is rolling out, if one is. */
  async running(group: string): Promise<string | undefined> {
    const refresh = await this.latest(group);
    return refresh && isRollingOut(refresh) ? refresh.id : undefined;
  }

  /** False if none was running. */
  async cancel(group: string): Promise<boolean> {
    try {
      await this.aws("autoscaling:CancelInstanceRefresh", { AutoScalingGroupName: group });
      return true;
    } catch (error) {
      if (error instanceof AwsError && error.code.startsWith("ActiveInstanceRefreshNotFound")) return false;
      throw error;
    }
  }

  /** The same template, with `$Latest` or `$Default` turned into today's number. */
  async numbered(template: Template): Promise<Template> {
    if (!template.version?.startsWith("$")) return template;
    const query = template.id ? { LaunchTemplateIds: [template.id] } : { LaunchTemplateNames: [template.name ?? ""] };
    const [found] = (await this.aws("ec2:DescribeLaunchTemplates", query)).LaunchTemplates ?? [];
    const version = template.version === "$Latest" ? found?.LatestVersionNumber : found?.DefaultVersionNumber;
    if (version === undefined) throw new Error(`EC2 does not know launch template ${template.id ?? template.name}`);
    return { ...template, version: String(version) };
  }
}
