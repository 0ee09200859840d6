import { mapLimited, unique } from "../base/collections.ts";
import type { Rule } from "../model/set-up.ts";
import type { AwsApi } from "./api.ts";
import { allPages } from "./paging.ts";

/** A rule may aim at the function itself, or at the alias through which it was invoked. */
export async function rulesAimedAt(aws: AwsApi, functionArn: string): Promise<Rule[]> {
  const namesFor = (TargetArn: string) =>
    allPages(async (NextToken) => {
      const page = await aws("events:ListRuleNamesByTarget", { TargetArn, NextToken });
      return [page.RuleNames, page.NextToken];
    });
  const unqualified = functionArn.split(":").slice(0, 7).join(":");
  const names = (await Promise.all(unique([functionArn, unqualified]).map(namesFor))).flat();
  return mapLimited(unique(names), 5, async (name) => {
    const raw = await aws("events:DescribeRule", { Name: name });
    return {
      name,
      enabled: raw.State !== "DISABLED",
      schedule: raw.ScheduleExpression || undefined,
      pattern: raw.EventPattern ? JSON.parse(raw.EventPattern) : undefined,
    };
  });
}
