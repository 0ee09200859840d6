import type { Group, Instance } from "./group.ts";
import type { Hook } from "./hook.ts";
import { type Hookless, storedWork, type Work } from "./work.ts";

interface State {
  /** As `status` calls it. */
  shown: "launching" | "in-service" | "terminating" | "warm" | "standby" | "retained" | "unhealthy";
  /** What each hook asks of us, while the instance waits in this state. */
  work?: Partial<Record<Hook["on"], Work>>;
  /** It counts towards the desired capacity. */
  counts?: true;
  /** The group is bringing it in or taking it out. */
  moving?: true;
  /** Its machine keeps running, and no drain is due. */
  staying?: true;
  launching?: true;
  pooled?: "warming" | "stopped" | "running" | "hibernated";
  ended?: true;
}

/** Auto Scaling's lifecycle states, without their `:Wait`, `:Proceed` or `:Retained`. */
const STATES: Record<string, State> = {
  Pending: { shown: "launching", work: { launch: "launch" }, counts: true, moving: true, launching: true },
  InService: { shown: "in-service", counts: true, staying: true },
  Terminating: { shown: "terminating", work: { terminate: "terminate" }, moving: true },
  Terminated: { shown: "terminating", ended: true },
  ReplacingRootVolume: { shown: "launching", work: { terminate: "root-volume" }, counts: true, moving: true },
  RootVolumeReplaced: { shown: "launching", counts: true },
  EnteringStandby: { shown: "standby", staying: true },
  Standby: { shown: "standby", staying: true },
  Detaching: { shown: "terminating", staying: true },
  Detached: { shown: "terminating", staying: true },
  "Warmed:Pending": { shown: "warm", work: { terminate: "pool", launch: "warm-up" }, pooled: "warming" },
  "Warmed:Stopped": { shown: "warm", pooled: "stopped" },
  "Warmed:Running": { shown: "warm", pooled: "running" },
  "Warmed:Hibernated": { shown: "warm", pooled: "hibernated" },
  "Warmed:Terminating": { shown: "terminating", work: { terminate: "discard" } },
  "Warmed:Terminated": { shown: "terminating" },
};

const BY_NAME = new Map(
  Object.entries(STATES).flatMap(
    ([name, { work, ...state }]): Array<[string, State]> => [
      [name, state],
      [`${name}:Wait`, { ...state, work }],
      [`${name}:Proceed`, state],
      [`${name}:Retained`, { shown: "retained", pooled: state.pooled }],
    ],
  ),
);

export const stateOf = ({ state }: Instance): State => BY_NAME.get(state) ?? { shown: "unhealthy" };

/** The work follows from the state that Auto Scaling reports and the hook that is open, never from the event. */
export const workFor = (instance: Instance, on: Hook["on"]): Work | undefined => stateOf(instance).work?.[on];
export const isWaiting = (instance: Instance): boolean => !!stateOf(instance).work;
export const isInService = (instance: Instance): boolean => stateOf(instance).shown === "in-service";
export const isRetained = (instance: Instance): boolean => stateOf(instance).shown === "retained";

/** The work that is due with no hook open, given the work on the instance's Lease. A Spot warning shows on the node. */
export function hooklessWorkFor(group: Group, instance: Instance, recorded?: string): Hookless | undefined {
  // It cannot come back, but its hook opens only once the group's own load balancers have drained its connections.
  if (group.hasLoadBalancers && instance.state === "Terminating") return "deregistering";
  return isInService(instance) && storedWork(recorded).tentative ? "scale-down" : undefined;
}

export const isAboutToLaunch = ({ instances, desiredCapacity, weighted, suspendedProcesses }: Group): boolean =>
  !weighted &&
  !suspendedProcesses.includes("Launch") &&
  instances.filter((each) => stateOf(each).counts).length < desiredCapacity;

export const isGrowing = (group: Group): boolean =>
  isAboutToLaunch(group) || group.instances.some((each) => stateOf(each).launching);
