import type { Stage } from "./stage.ts";
import { arrivals } from "./stages/arrivals.ts";
import { lastReplica } from "./stages/last-replica.ts";
import { loadBalancers } from "./stages/load-balancers.ts";
import { movedWorkloads } from "./stages/moved-workloads.ts";
import { newNodes } from "./stages/new-nodes.ts";
import { ownSteps } from "./stages/own-steps.ts";
import { pause } from "./stages/pause.ts";
import { replaceFirst } from "./stages/replace-first.ts";
import { siblings } from "./stages/siblings.ts";
import { turn } from "./stages/turn.ts";
import { volumes } from "./stages/volumes.ts";
export const STAGES: readonly Stage[] = [
  siblings,
  pause,
  newNodes,
  turn,
  arrivals,
  ownSteps,
  loadBalancers,
  replaceFirst,
  lastReplica,
  volumes,
  movedWorkloads,
];
