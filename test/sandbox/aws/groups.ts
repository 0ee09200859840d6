import { type Account, DEFAULT_VPC } from "./account.ts";
import { invalid } from "./errors.ts";
import { createMachine, USUAL_TYPE } from "./machines.ts";
import type { Refresh } from "./refresh.ts";
import type { GroupSpec, HookSpec, Machine, WarmPoolSpec } from "./types.ts";

export type Hook = Required<Omit<HookSpec, "metadata">> & { metadata?: string };

export interface Group {
  name: string;
  arn: string;
  order: number;
  createdAt: number;
  tags: Record<string, string>;
  hooks: Map<string, Hook>;
  members: Map<string, Member>;
  desired: number;
  min: number;
  max: number;
  warmPool?: WarmPoolSpec;
  retainOnAbandon: boolean;
  spot: boolean;
  capacityRebalance: boolean;
  templateId: string;
  templateVersion: string;
  mixedInstances: boolean;
  instanceTypes: string[];
  weights?: Record<string, number>;
  imageOverride?: string;
  instanceRequirements: boolean;
  launchConfiguration: boolean;
  warmupSeconds: number;
  suspended: Set<string>;
  targetGroupArns: string[];
  vpcId: string;
  /** Both oldest first. */
  activities: object[];
  refreshes: Refresh[];
  launchFailures: number;
  noLaunchBefore: number;
  deleting: boolean;
  /** Has Auto Scaling look at the group again, soon. */
  wake(): void;
}

export interface Member {
  id: string;
  order: number;
  group: Group;
  machine: Machine;
  state: string;
  healthy: boolean;
  protectedFromScaleIn: boolean;
  inServiceAt: number;
  /** Stays in service until its replacement is, and no longer counts as capacity. */
  outgoing?: "refresh" | "rebalance";
  activity?: object;
  wait?: object;
  cancelStep?: () => void;
}

export function toHook({ heartbeatSeconds = 3600, ...spec }: HookSpec): Hook {
  const globalSeconds = spec.globalSeconds ?? Math.min(172_800, 100 * heartbeatSeconds);
  return { ...spec, heartbeatSeconds, globalSeconds, defaultResult: spec.defaultResult ?? "ABANDON" };
}

export function createGroup(account: Account, spec: GroupSpec): Group {
  if (account.groups.has(spec.name)) throw new Error(`There is already a group ${spec.name}`);
  const templateId = `lt-0${account.hex(16)}`;
  const latest = Number(spec.templateVersion) || 1;
  const ssmVersions = new Set(Array.from({ length: spec.ssmImage ? latest : 0 }, (_, index) => index + 1));
  const template = { id: templateId, name: spec.name, order: account.next(), latest, default: 1, ssmVersions };
  account.templates.set(templateId, template);
  const group: Group = {
    name: spec.name,
    arn: account.arn("autoscaling", `autoScalingGroup:${account.uuid()}:autoScalingGroupName/${spec.name}`),
    order: account.next(),
    createdAt: account.clock.now(),
    tags: { ...spec.tags },
    hooks: new Map(spec.hooks?.map((hook) => [hook.name, toHook(hook)])),
    members: new Map(),
    desired: spec.desired ?? 0,
    min: spec.min ?? 0,
    max: spec.max ?? 10_000,
    warmPool: spec.warmPool && { ...spec.warmPool },
    retainOnAbandon: spec.retainOnAbandon ?? false,
    spot: spec.spot ?? false,
    capacityRebalance: spec.capacityRebalance ?? false,
    templateId,
    templateVersion: spec.templateVersion ?? "1",
    mixedInstances:
      spec.mixedInstances ??
      Boolean(spec.instanceTypes || spec.instanceRequirements || spec.weights || spec.imageOverride),
    instanceTypes: spec.instanceTypes ?? (spec.weights ? Object.keys(spec.weights) : [USUAL_TYPE]),
    weights: spec.weights,
    imageOverride: spec.imageOverride,
    instanceRequirements: spec.instanceRequirements ?? false,
    launchConfiguration: spec.launchConfiguration ?? false,
    warmupSeconds: spec.warmupSeconds ?? 0,
    suspended: new Set(spec.suspended),
    targetGroupArns: spec.targetGroupArns ?? [],
    vpcId: spec.vpcId ?? DEFAULT_VPC,
    activities: [],
    refreshes: [],
    launchFailures: 0,
    noLaunchBefore: 0,
    deleting: false,
    wake() {},
  };
  account.groups.set(group.name, group);
  return group;
}

export function findGroup(account: Account, name: string): Group {
  const group = account.groups.get(name);
  if (!group) throw invalid(`AutoScalingGroup name not found - AutoScalingGroup '${name}' not found`);
  return group;
}

export function findMember(account: Account, id: string): Member {
  const member = account.members.get(id);
  if (!member) throw invalid(`Instance Id not found - No managed instance found for instance ID: ${id}`);
  return member;
}

export function resolveVersion(account: Account, group: Group, version = group.templateVersion): number {
  const template = account.templates.get(group.templateId);
  return version === "$Latest" ? template.latest : version === "$Default" ? template.default : Number(version);
}

const ACTIVE = new Set(["Pending", "InProgress", "Baking", "Cancelling", "RollbackInProgress"]);

export function activeRefresh(group: Group): Refresh | undefined {
  const refresh = group.refreshes.at(-1);
  return refresh && ACTIVE.has(refresh.status) ? refresh : undefined;
}

/** What a launch gets now: a running refresh's desired configuration goes before the group's own. */
export function launchVersion(account: Account, group: Group): number {
  const refresh = activeRefresh(group);
  return resolveVersion(account, group, refresh?.rollback ? undefined : refresh?.desiredVersion);
}

export function launchImage(group: Group): string | undefined {
  const refresh = activeRefresh(group);
  return refresh?.desiredConfiguration && !refresh.rollback ? refresh.desiredImage : group.imageOverride;
}

export const hasSsmImage = (account: Account, group: Group, version?: string): boolean =>
  account.templates.get(group.templateId).ssmVersions.has(resolveVersion(account, group, version));

export const weightOf = ({ group, machine }: Member): number => group.weights?.[machine.instanceType] ?? 1;
export const unitsOf = (members: Member[]): number => members.reduce((sum, member) => sum + weightOf(member), 0);

/** The first of `members` that together weigh no more than `units`. */
export function upTo(units: number, members: Member[]): Member[] {
  let left = units;
  return members.filter((member) => {
    left -= weightOf(member);
    return left >= 0;
  });
}

export function createMember(account: Account, group: Group, state: string, spec): Member {
  const templateVersion = spec.templateVersion ?? launchVersion(account, group);
  const machine = createMachine(account, {
    ...spec,
    group: group.name,
    vpcId: group.vpcId,
    spot: spec.spot ?? group.spot,
    reclaimable: spec.reclaimable,
    instanceType: spec.instanceType ?? group.instanceTypes[0],
    templateVersion,
    imageOverride: launchImage(group),
    tags: {
      ...group.tags,
      "aws:autoscaling:groupName": group.name,
      "aws:ec2launchtemplate:id": group.templateId,
      "aws:ec2launchtemplate:version": String(templateVersion),
      ...spec.tags,
    },
  });
  const member: Member = {
    id: machine.id,
    order: machine.order,
    group,
    machine,
    state,
    healthy: true,
    protectedFromScaleIn: spec.protectedFromScaleIn ?? false,
    inServiceAt: machine.launchTime,
  };
  group.members.set(member.id, member);
  account.members.set(member.id, member);
  return member;
}

export const membersOf = (group: Group): Member[] => [...group.members.values()];
export const inPool = ({ state }: Member) => state.startsWith("Warmed:");
export const atRestInPool = ({ state }: Member) => /^Warmed:(Stopped|Hibernated|Running)$/.test(state);
export const isRetained = ({ state }: Member) => state.endsWith(":Retained");
export const isLeaving = (member: Member) => member.state.includes("Terminat") && !isRetained(member);
export const isCapacity = ({ state }: Member) =>
  /^(InService|Pending|ReplacingRootVolume|RootVolumeReplaced)/.test(state);
export const inTransition = (member: Member) =>
  !(member.state === "InService" || member.state === "Standby" || atRestInPool(member) || isRetained(member));
