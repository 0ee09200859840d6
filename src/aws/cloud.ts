import type { Clock } from "../base/clock.ts";
import type { Cloud } from "../model/cloud.ts";
import type { AwsApi } from "./api.ts";
import { createGroups } from "./groups.ts";
import { createHooks } from "./hooks.ts";
import { createLoadBalancers } from "./load-balancers.ts";
import { createMachines } from "./machines.ts";
import { createRefreshes } from "./refreshes.ts";

export const createCloud = (aws: AwsApi, clock: Clock): Cloud => ({
  groups: createGroups(aws),
  hooks: createHooks(aws, clock),
  refreshes: createRefreshes(aws, clock),
  machines: createMachines(aws),
  loadBalancers: createLoadBalancers(aws, clock),
});
