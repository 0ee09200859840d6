import { SECOND } from "../../../src/base/clock.ts";
import { type Account, DEFAULT_VPC } from "./account.ts";
import { AwsError, invalid, required } from "./errors.ts";
import type { TargetGroupSpec } from "./types.ts";

export function createTargetGroup(account: Account, { targets = [], ...spec }: TargetGroupSpec): string {
  const arn = account.arn("elasticloadbalancing", `targetgroup/${spec.name}/${account.hex(16)}`);
  const defaults = { tags: {}, drainSeconds: 300, targetType: "instance", vpcId: DEFAULT_VPC, port: 30_080 };
  account.targetGroups.set(arn, { ...defaults, ...spec, arn, order: account.next(), targets: new Map() });
  for (const id of targets) register(account, arn, id);
  return arn;
}

function find(account: Account, arn: string) {
  const group = account.targetGroups.get(arn);
  if (!group) throw new AwsError("TargetGroupNotFound", `Target groups '${arn}' not found`);
  return group;
}

export function register(account: Account, arn: string, id: string, port?: number) {
  const group = find(account, arn);
  group.targets.get(id)?.cancel?.();
  group.targets.set(id, { port: port ?? group.port, draining: false });
  account.tell("target", { arn, id, state: "healthy" });
}

/** Returns how long the target drains at most. */
export function deregister(account: Account, arn: string, id: string): number {
  const group = find(account, arn);
  const target = group.targets.get(id);
  if (!target) return 0;
  if (!target.draining) {
    target.draining = true;
    target.cancel = account.after(group.drainSeconds * SECOND, () => {
      group.targets.delete(id);
      account.tell("target", { arn, id, state: "unused" });
    });
    account.tell("target", { arn, id, state: "draining" });
  }
  return group.drainSeconds * SECOND;
}

export function targetHealth(account: Account, arn: string, id: string) {
  const target = find(account, arn).targets.get(id);
  if (!target) return { State: "unused", Reason: "Target.NotRegistered" };
  if (target.draining) return { State: "draining", Reason: "Target.DeregistrationInProgress" };
  const state = account.machines.get(id)?.state ?? "running";
  return state === "running" ? { State: "healthy" } : { State: "unused", Reason: "Target.InvalidState" };
}

export const loadBalancingCalls = {
  DescribeTargetGroups(account: Account, { TargetGroupArns, Names, Marker, PageSize }) {
    const all = TargetGroupArns?.length
      ? TargetGroupArns.map((arn) => find(account, arn)).sort((a, b) => a.order - b.order)
      : [...account.targetGroups.values()].filter(({ name }) => !Names?.length || Names.includes(name));
    if (Names?.length > all.length) throw new AwsError("TargetGroupNotFound", "One or more target groups not found");
    const { items, token } = account.page(all, Marker, PageSize, { usual: 400, most: 400 });
    const TargetGroups = items.map((group) => ({
      TargetGroupArn: group.arn,
      TargetGroupName: group.name,
      Protocol: "HTTP",
      Port: group.port,
      VpcId: group.vpcId,
      TargetType: group.targetType,
      LoadBalancerArns: [account.arn("elasticloadbalancing", `loadbalancer/app/${group.name}/${group.arn.slice(-16)}`)],
    }));
    return { TargetGroups, NextMarker: token };
  },
  DescribeTags(account: Account, { ResourceArns = [] }) {
    if (ResourceArns.length < 1 || ResourceArns.length > 20) throw invalid("Between 1 and 20 resources must be given");
    const tagsOf = (arn) => Object.entries(find(account, arn).tags).map(([Key, Value]) => ({ Key, Value }));
    return { TagDescriptions: ResourceArns.map((arn) => ({ ResourceArn: arn, Tags: tagsOf(arn) })) };
  },
  DescribeTargetHealth(account: Account, input) {
    required(input, "TargetGroupArn");
    const group = find(account, input.TargetGroupArn);
    const asked = input.Targets?.length ? input.Targets : [...group.targets.keys()].map((Id) => ({ Id }));
    const TargetHealthDescriptions = asked.map(({ Id, Port }) => {
      const port = group.targets.get(Id)?.port ?? group.port;
      const health = targetHealth(account, group.arn, (Port ?? port) === port ? Id : "");
      return { Target: { Id, Port: Port ?? port }, TargetHealth: health };
    });
    return { TargetHealthDescriptions };
  },
  RegisterTargets(account: Account, { TargetGroupArn, Targets }) {
    for (const { Id, Port } of Targets) register(account, TargetGroupArn, Id, Port);
    return {};
  },
  DeregisterTargets(account: Account, { TargetGroupArn, Targets }) {
    for (const { Id } of Targets) deregister(account, TargetGroupArn, Id);
    return {};
  },
};
