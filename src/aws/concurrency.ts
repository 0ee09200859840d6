import type { AwsApi } from "./api.ts";

/** How many invocations may run at once, over all the region's functions that have none reserved. */
export async function sharedConcurrency(aws: AwsApi): Promise<number | undefined> {
  const { AccountLimit } = await aws("lambda:GetAccountSettings", {});
  return AccountLimit?.UnreservedConcurrentExecutions ?? AccountLimit?.ConcurrentExecutions;
}
