import { HOUR } from "../../../src/base/clock.ts";
import { Account } from "./account.ts";
import { Gateway } from "./gateway.ts";
import { createGroup, createMember, findGroup, findMember, type Group, membersOf, toHook, weightOf } from "./groups.ts";
import { cancelWait } from "./hooks.ts";
import { createMachine, destroy } from "./machines.ts";
import {
  endMaintenance,
  interruptSpot,
  reclaimReservation,
  recommendRebalance,
  scheduleMaintenance,
} from "./notices.ts";
import { matchesPattern } from "./other-calls.ts";
import { manage, noticeLater, SHRINK } from "./scaling.ts";
import { type BalancerSpec, createBalancer, register, targetHealth } from "./targets.ts";
import { forget, launch, launchFromPool, replaceRootVolume, returnToPool, terminate } from "./transitions.ts";
import type * as T from "./types.ts";

export { drainerRules, LAUNCH_HOOK, TERMINATE_HOOK } from "./deployment.ts";
export type * from "./types.ts";

/** The caller of whatever a test does by hand. */
export const OPERATOR = "AKIAOPERATOR00000000";

/** For tests in real time. */
export const QUICK: Partial<T.Timing> = {
  react: 20,
  boot: 100,
  powerOff: 100,
  healthCheck: 500,
  replaceRootVolume: 200,
  relaunch: 100,
  logDelivery: 500,
};

/**
 * One AWS account, with no I/O and no timers but the clock's. Specs and records are described in types.ts.
 * Listeners are called in the middle of a change: they may read the model, and must defer their own changes.
 */
export class AwsModel {
  readonly account: Account;
  #gateway: Gateway;

  constructor(options: T.ModelOptions) {
    this.account = new Account(options);
    this.#gateway = new Gateway(this.account, { ...options.throttle });
  }

  /** Cancels every timer. */
  close = () => this.account.close();

  // Calls, by IAM name and in the SDK's shapes

  /** Recorded, throttled and subject to faults. */
  call = (action: string, input = {}, caller = OPERATOR) => this.#gateway.call(action, input, caller);
  /** An `AwsApi` for one access key. */
  api = (caller: string) => (action: string, input) => this.#gateway.call(action, input, caller);
  /** A test's own hand: the same calls, synchronous, unrecorded and never faulted. */
  perform = (action: string, input = {}) => this.#gateway.perform(action, input, OPERATOR);
  /** Returns a function that removes the fault. */
  inject = (fault: T.Fault) => this.#gateway.inject(fault);
  setLatency = (latencyMs: () => number) => void Object.assign(this.#gateway, { latencyMs });
  setThrottle = (service: string, throttle: T.Throttle | undefined) =>
    void Object.assign(this.#gateway.throttle, { [service]: throttle });

  // Listening; each returns a function that stops it

  onMachine = (listener: (change: T.MachineChange) => void) => this.account.on("machine", listener);
  /** Every EventBridge event of the account; `isRouted` tells whether a rule takes it. */
  onEvent = (listener: (event: T.BridgeEvent) => void) => this.account.on("event", listener);
  /** When a lifecycle action opens, and again when it has ended. */
  onAction = (listener: (action: T.LifecycleAction) => void) => this.account.on("action", listener);
  onState = (listener: (change: { instanceId: string; group: string; state: string }) => void) =>
    this.account.on("state", listener);
  onTarget = (listener: (change: { arn: string; id: string; state: string }) => void) =>
    this.account.on("target", listener);
  /** When a call has been answered. */
  onCall = (listener: (call: T.Call) => void) => this.account.on("call", listener);

  // Looking

  get calls(): T.Call[] {
    return this.#gateway.calls;
  }
  /** Open and ended, oldest first. */
  get actions(): T.LifecycleAction[] {
    return this.account.actions;
  }
  get quirks(): T.Quirks {
    return this.account.quirks;
  }
  actionsOf = (id: string) => this.actions.filter(({ instanceId }) => instanceId === id);
  group = (name: string): Group => findGroup(this.account, name);
  /** The warm pool included, unless a lifecycle state is given. */
  instancesOf = (group: string, state?: string): T.Machine[] =>
    membersOf(this.group(group)).flatMap((member) => (!state || member.state === state ? [member.machine] : []));
  /** `InService`, `Terminating:Wait` and so on; `undefined` once Auto Scaling no longer lists it. */
  stateOf = (id: string): string | undefined => this.account.members.get(id)?.state;
  machine(id: string): T.Machine {
    const machine = this.account.machines.get(id);
    if (!machine) throw new Error(`There has never been an instance ${id}`);
    return machine;
  }
  /** The newest, as DescribeInstanceRefreshes shows it. */
  refreshOf = (group: string) =>
    this.perform("autoscaling:DescribeInstanceRefreshes", { AutoScalingGroupName: group }).InstanceRefreshes[0];
  targetState = (arn: string, id: string): string => targetHealth(this.account, arn, id).State;
  published = (topicArn: string): { time: number; subject?: string; message: string }[] =>
    this.account.topics.get(topicArn);
  isRouted = (event: T.BridgeEvent, targetArn?: string): boolean =>
    [...this.account.rules.values()].some(
      (rule) =>
        rule.enabled &&
        rule.pattern &&
        (targetArn ?? rule.targetArn) === rule.targetArn &&
        matchesPattern(rule.pattern, event),
    );

  // Setting up

  addGroup(spec: T.GroupSpec): Group {
    const group = createGroup(this.account, spec);
    manage(this.account, group);
    return group;
  }

  /** Wipes a group out at once, with no hooks. DeleteAutoScalingGroup is the slow, real way. */
  removeGroup(name: string) {
    const group = this.group(name);
    group.deleting = true;
    group.refreshes.at(-1)?.cancelStall?.();
    for (const member of membersOf(group)) {
      member.cancelStep?.();
      cancelWait(this.account, member);
      forget(this.account, member);
      destroy(this.account, member.machine);
    }
    this.account.groups.delete(name);
  }

  putHook = (group: string, hook: T.HookSpec) => void this.group(group).hooks.set(hook.name, toHook(hook));

  /** An instance that is there already, in service (desired capacity grows by one), in the pool, or in no group. */
  seedInstance(
    groupName: string | undefined,
    { pooled = false, ageMs = 24 * HOUR, ...spec }: T.InstanceSpec = {},
  ): T.Machine {
    const group = groupName === undefined ? undefined : this.group(groupName);
    const targetState = pooled ? `Warmed:${group.warmPool.state}` : "InService";
    const machine = group
      ? createMember(this.account, group, targetState, { ...spec, ageMs, targetState }).machine
      : createMachine(this.account, { ...spec, ageMs });
    if (group && !pooled) {
      group.desired += weightOf(group.members.get(machine.id));
      for (const arn of group.targetGroupArns) register(this.account, arn, machine.id);
    }
    machine.state = "running";
    this.account.tell("machine", { kind: "boot", machine, seeded: true });
    if (pooled && group.warmPool.state !== "Running") {
      Object.assign(machine, { state: "stopped", hibernated: group.warmPool.state === "Hibernated" });
      this.account.tell("machine", { kind: machine.hibernated ? "hibernate" : "stop", machine, seeded: true });
    }
    return machine;
  }

  /** Adds a version to the group's launch template, and points the group at it unless that says `$Latest` or `use` is false. */
  newTemplateVersion(groupName: string, { use = true, ssmImage = false } = {}): number {
    const group = this.group(groupName);
    const template = this.account.templates.get(group.templateId);
    template.latest++;
    if (ssmImage) template.ssmVersions.add(template.latest);
    if (use && group.templateVersion === "$Default") template.default = template.latest;
    else if (use && group.templateVersion !== "$Latest") group.templateVersion = String(template.latest);
    return template.latest;
  }

  // Each of these returns the ARN. Calling `putCluster` or `putSecret` again replaces the value.
  addTargetGroup = (spec: BalancerSpec) => createBalancer(this.account, spec);
  putCluster = (spec: { name: string; endpoint: string; caPem: string; status?: string }) =>
    this.#put("clusters", this.account.arn("eks", `cluster/${spec.name}`), { status: "ACTIVE", ...spec });
  putSecret = (name: string, value: string | Uint8Array) =>
    this.#put("secrets", this.account.arn("secretsmanager", `secret:${name}-AbCdEf`), { name, value });
  putRule = (spec: T.RuleSpec) =>
    this.#put("rules", this.account.arn("events", `rule/${spec.name}`), { enabled: true, ...spec });
  putFunction = (spec: T.FunctionSpec) =>
    this.#put("functions", this.account.arn("lambda", `function:${spec.name}`), spec);
  addTopic(name: string): string {
    const arn = this.account.arn("sns", name);
    this.account.topics.set(arn, []);
    return arn;
  }

  #put(kind: string, arn: string, spec): string {
    this.account[kind].delete(spec.name);
    this.account[kind].set(spec.name, { ...spec, arn, order: this.account.next() });
    return arn;
  }

  // Making things happen. Standby, detach, suspension, cancelling, EC2's stop and the rest go through `perform`.

  setDesired = (group: string, desired: number) =>
    void this.perform("autoscaling:SetDesiredCapacity", { AutoScalingGroupName: group, DesiredCapacity: desired });

  /** TerminateInstanceInAutoScalingGroup. With no attached load balancer, the hook is open when this returns. */
  terminate = (id: string, { decrement = true } = {}) =>
    void this.perform("autoscaling:TerminateInstanceInAutoScalingGroup", {
      InstanceId: id,
      ShouldDecrementDesiredCapacity: decrement,
    });

  /** A scale-in that picks this very instance: back to the pool where the group reuses instances. */
  scaleIn(id: string) {
    const member = findMember(this.account, id);
    if (member.state !== "InService") throw new Error(`${id} is ${member.state}, not InService`);
    member.group.desired = Math.max(0, member.group.desired - weightOf(member));
    (member.group.warmPool?.reuse ? returnToPool : terminate)(this.account, member, SHRINK);
  }

  /** A scale-out by one, begun at once: from the pool if an instance rests there, else new, as the spec says. */
  scaleOut(groupName: string, spec: T.InstanceSpec = {}): T.Machine {
    const group = this.group(groupName);
    group.desired++;
    const warm = membersOf(group).find(({ state, healthy }) => healthy && state === `Warmed:${group.warmPool?.state}`);
    if (warm) launchFromPool(this.account, warm);
    return (warm ?? launch(this.account, group, "AutoScalingGroup", spec)).machine;
  }

  /** Changes the pool's settings, or gives the group one; it then grows or shrinks to fit. */
  setWarmPool(groupName: string, change: Partial<T.WarmPoolSpec>) {
    const group = this.group(groupName);
    group.warmPool = { state: "Stopped", ...group.warmPool, ...change };
    group.wake();
  }

  /** `input` as for StartInstanceRefresh. Returns the refresh's id. */
  startRefresh = (group: string, input = {}): string =>
    this.perform("autoscaling:StartInstanceRefresh", { AutoScalingGroupName: group, ...input }).InstanceRefreshId;

  /** Creates a CloudWatch alarm, or changes its state. */
  setAlarm(name: string, state: "OK" | "ALARM" | "INSUFFICIENT_DATA") {
    this.account.alarms.set(name, state);
    for (const group of this.account.groups.values()) group.wake();
  }

  /** One instance's part of a ReplaceRootVolume refresh, without the refresh. Listeners hear `stop`, then `reboot`. */
  replaceRootVolume = (id: string) => replaceRootVolume(this.account, findMember(this.account, id));

  /** The machine goes while Auto Scaling still lists it. It is replaced after a health check only if `noticed`. */
  makeGhost(
    id: string,
    ec2Says: "shutting-down" | "terminated" | "unknown" = "shutting-down",
    { noticed = false } = {},
  ) {
    const machine = this.machine(id);
    destroy(this.account, machine);
    machine.cancelStep?.();
    machine.state = ec2Says === "shutting-down" ? ec2Says : "terminated";
    if (ec2Says === "unknown") machine.knownUntil = 0;
    if (noticed) noticeLater(this.account, id);
  }

  /** Sends the warning and returns it. The machine goes two minutes later, unless `dies` is false. */
  interruptSpot = (
    id: string,
    options: { action?: "terminate" | "stop" | "hibernate"; dies?: boolean; afterMs?: number } = {},
  ) => interruptSpot(this.account, this.machine(id), options);
  reclaimReservation = (id: string) => reclaimReservation(this.account, this.machine(id));
  recommendRebalance = (id: string) => recommendRebalance(this.account, this.machine(id));
  /** `code`: instance-retirement (default), instance-stop, instance-reboot or system-reboot; due in two weeks by default. */
  scheduleMaintenance = (ids: string[], options: { code?: string; inMs?: number; byArn?: boolean } = {}) =>
    scheduleMaintenance(
      this.account,
      ids.map((id) => this.machine(id)),
      options,
    );
  endMaintenance = (id: string, how: "Completed" | "Canceled" = "Canceled") => endMaintenance(this.machine(id), how);
}
