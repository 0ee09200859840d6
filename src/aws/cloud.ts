import type { Clock } from "../base/clock.ts";
import type { AwsApi } from "./api.ts";
import { Groups } from "./groups.ts";
import { Hooks } from "./hooks.ts";
import { Machines } from "./machines.ts";
import { Refreshes } from "./refreshes.ts";
import { TargetGroups } from "./target-groups.ts";

/** AWS as one invocation sees it. */
export interface Cloud {
  groups: Groups;
  hooks: Hooks;
  refreshes: Refreshes;
  machines: Machines;
  targetGroups: TargetGroups;
}

export const createCloud = (aws: AwsApi, clock: Clock): Cloud => ({
  groups: new Groups(aws),
  hooks: new Hooks(aws, clock),
  refreshes: new Refreshes(aws, clock),
  machines: new Machines(aws),
  targetGroups: new TargetGroups(aws, clock),
});
