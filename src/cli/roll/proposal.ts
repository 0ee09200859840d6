import type { DesiredConfiguration, GroupSetup } from "../../aws/group-setups.ts";
import type { RefreshPreferences } from "../../aws/operator.ts";
import { SECOND } from "../../base/clock.ts";
import { unique } from "../../base/collections.ts";
import { InputError, messageOf } from "../../base/errors.ts";
import type { GroupStatus, InstanceStatus } from "../../inspect/answers.ts";
import { describeTemplate, type Template } from "../../model/group.ts";
import type { Session } from "../session.ts";
import { type Capacity, checkpointFor, surgePercent } from "./batch.ts";
import { canaryOf, type RollOptions } from "./options.ts";

const GOING_ANYWAY = ["draining", "terminating", "retained"];
/** A Network Load Balancer takes about this long to register a target, before it checks its health. */
const REGISTRATION_SECONDS = 180;
/** Covers the default health check of every kind of load balancer. */
const USUAL_HEALTH_CHECK_SECONDS = 150;

/** The version that `--to` names. */
export interface Target {
  version: string;
  /** As `status` words them. */
  templates: string[];
  configuration: DesiredConfiguration;
  ssmImage: boolean;
  /** The group is set to this very version already. */
  saved: boolean;
}

/** The refresh that `roll` would start for one group. */
export interface Proposal {
  group: GroupStatus;
  /** Missing if the operator may not read it. */
  setup?: GroupSetup;
  target?: Target;
  /** The version that the group is set to takes its image from Systems Manager. */
  ssmImage: boolean;
  going: InstanceStatus[];
  capacity: Capacity;
  /** With an attached load balancer: how long a new target may take to get healthy. */
  warmUpSeconds?: number;
  /** What could not be read. */
  gaps: string[];
}

export const staying = ({ instances }: GroupStatus): InstanceStatus[] =>
  instances.filter(({ state }) => !GOING_ANYWAY.includes(state));

/** `null` where it cannot be judged. */
export const isOutdated = ({ outdated, template }: InstanceStatus, target?: Target): boolean | null =>
  target && !target.saved ? !target.templates.includes(template) : outdated;

/** Even with no instance to replace, it takes a refresh to save the version. */
export const hasWork = ({ going, target }: Proposal): boolean => going.length > 0 || (!!target && !target.saved);

export async function propose({ setups }: Session, group: GroupStatus, options: RollOptions): Promise<Proposal> {
  const { to, all } = options;
  const gaps: string[] = [];
  const optional = <T>(cost: string, read: Promise<T>): Promise<T | undefined> =>
    read.catch((error: unknown) => void gaps.push(`${cost}: ${messageOf(error)}`));

  const reading = setups.of(group.name);
  const setup = await (to ? reading : optional("weights, load balancers and images are not allowed for", reading));
  const target = to && setup ? await targetOf(setups, group, setup, to) : undefined;
  const launched = (setup?.templates ?? []).filter(({ version, imageId }) => version && !imageId);
  const versions = Promise.all(launched.map((template) => setups.version(template, template.version ?? "")));
  const ssmImage = (await optional("an image from Systems Manager would not be noticed", versions))?.some(
    (version) => version?.ssmImage,
  );
  const checks =
    setup?.attached &&
    (await optional("the usual health checks are assumed", setups.healthCheckSeconds(setup.attached.targetGroups)));
  const healthyAfter = REGISTRATION_SECONDS + Math.max(USUAL_HEALTH_CHECK_SECONDS, checks ?? 0);
  return {
    ...{ group, setup, target, gaps },
    ssmImage: ssmImage ?? false,
    // An instance that cannot be judged may be outdated: Auto Scaling decides.
    going: staying(group).filter((instance) => all || isOutdated(instance, target) !== false),
    capacity: { desired: group.desiredCapacity, lightestWeight: setup?.lightestWeight ?? 1 },
    warmUpSeconds: setup?.attached && Math.max(setup.warmUpSeconds, healthyAfter),
  };
}

async function targetOf(setups: Session["setups"], group: GroupStatus, setup: GroupSetup, to: string): Promise<Target> {
  const { name, skipMatchingObstacle } = group;
  const several = unique(setup.templates.map(({ id }) => id)).length > 1 ? "several launch templates" : undefined;
  const obstacle = skipMatchingObstacle ?? several;
  if (obstacle) {
    throw new InputError(
      `--to cannot roll ${name}, which has ${obstacle}. Change the group, and roll it without --to.`,
    );
  }
  const template = setup.templates[0] as Template;
  const found = await setups.version(template, to);
  if (!found) throw new InputError(`launch template ${template.name} of group ${name} has no version ${to}.`);
  const { configuration, templates } = setup.withVersion(found.number);
  return {
    ...{ version: found.number, configuration, ssmImage: found.ssmImage },
    templates: templates.map(describeTemplate),
    saved: setup.templates.every(({ version }) => version === found.number),
  };
}

/** Why Auto Scaling could not take the group back, and what to do about it. */
export function rollbackObstacle({ setup, target, ssmImage }: Proposal): { reason: string; fix: string } | undefined {
  const floating = setup?.templates.find(({ version }) => version?.startsWith("$"))?.version;
  if (floating) {
    const fix = "Set the group to the number of the version that it runs now, and name the new one with --to.";
    return { reason: `it is set to version ${floating} of its launch template`, fix };
  }
  if (ssmImage || target?.ssmImage) {
    const fix = "Put the image's id in the launch template, or leave --rollback out.";
    return { reason: "its image is a Systems Manager parameter", fix };
  }
  if (target && !target.saved) return undefined;
  const fix = "Leave the group set to the version that it runs now, and name the new one with --to.";
  return { reason: "it is already set to the version that would be rolled out", fix };
}

/** `gated`: the group has our launch hook. */
export function preferencesFor(proposal: Proposal, options: RollOptions, gated: boolean): RefreshPreferences {
  const { capacity, setup, warmUpSeconds } = proposal;
  const { batch, all, rollback, alarms } = options;
  // Behind the launch gate, InService means that the node is Ready: only a load balancer is left to wait for.
  const InstanceWarmup = warmUpSeconds ?? (gated && setup ? 0 : undefined);
  return {
    MinHealthyPercentage: 100,
    MaxHealthyPercentage: 100 + surgePercent(batch, capacity),
    SkipMatching: !all,
    ...(InstanceWarmup !== undefined && { InstanceWarmup }),
    ...soakFor(proposal, options),
    ...(alarms?.length && { AlarmSpecification: { Alarms: alarms } }),
    ...(rollback && !rollbackObstacle(proposal) && { AutoRollback: true }),
  };
}

function soakFor({ group, going }: Proposal, options: RollOptions): Partial<RefreshPreferences> {
  const canary = canaryOf(options);
  if (!canary || going.length === 0) return {};
  const { percent } = checkpointFor(canary.instances, going.length, staying(group).length);
  const seconds = canary.soakMs / SECOND;
  // Auto Scaling does not wait at the last checkpoint, and a refresh that has ended cannot be rolled back.
  return percent < 100 ? { CheckpointPercentages: [percent, 100], CheckpointDelay: seconds } : { BakeTime: seconds };
}
