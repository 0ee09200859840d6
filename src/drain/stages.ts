import { WORK, type Work } from "../model/work.ts";
import type { Stage } from "./stage.ts";
import { arrivals } from "./stages/arrivals.ts";
import { daemonTargets } from "./stages/daemon-targets.ts";
import { ipTargets } from "./stages/ip-targets.ts";
import { loadBalancers } from "./stages/load-balancers.ts";
import { movedWorkloads } from "./stages/moved-workloads.ts";
import { newNodes } from "./stages/new-nodes.ts";
import { ownSteps } from "./stages/own-steps.ts";
import { pace } from "./stages/pace.ts";
import { pause } from "./stages/pause.ts";
import { harmDone, noHarm, noRoom, onlyForPods } from "./stages/scale-down.ts";
import { siblings } from "./stages/siblings.ts";
import { successorFirst } from "./stages/successor-first.ts";
import { turn, turnIfFirm } from "./stages/turn.ts";
import { volumes } from "./stages/volumes.ts";

/** Any of these can keep the node in service. Those after the first that does are not asked. */
export const BEFORE_LEAVING: readonly Stage[] = [siblings, pause, newNodes, turn, ownSteps];

/** Each sees which pods those before it hold. */
export const WHILE_LEAVING: readonly Stage[] = [
  arrivals,
  successorFirst,
  loadBalancers,
  ipTargets,
  pace,
  volumes,
  movedWorkloads,
  daemonTargets,
];

/** A node that may well stay only has pods moved. It takes no turn, and the user's own steps are not begun. */
const WHILE_TENTATIVE: readonly Stage[] = [noRoom, successorFirst, onlyForPods(loadBalancers), ipTargets, pace, noHarm];

/** `due` is asked about the pods whose time is up while the node is still kept in service. */
export const stagesFor = (work: Work): Record<"before" | "during" | "due", readonly Stage[]> =>
  WORK[work].tentative
    ? { before: [], during: WHILE_TENTATIVE, due: [] }
    : { before: BEFORE_LEAVING, during: [...WHILE_LEAVING, harmDone], due: [turnIfFirm, pace] };
