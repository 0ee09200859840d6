import { iso } from "../../../src/base/clock.ts";
import type { Account } from "./account.ts";
import { createMember, type Group, inPool, launchImage, launchVersion, type Member } from "./groups.ts";
import { cancelWait, type Move, setState, waitForHooks } from "./hooks.ts";
import { destroy, powerOff, powerOn } from "./machines.ts";
import { deregister, register } from "./targets.ts";

const launching = (origin, destination): Move => ({ transition: "launch", origin, destination, action: "Launch" });
const leaving = (origin, destination): Move => ({ transition: "terminate", origin, destination, action: "Terminate" });
const inPlace = (transition): Move => ({
  transition,
  origin: "AutoScalingGroup",
  destination: "AutoScalingGroup",
  action: "ReplaceRootVolume",
});

function later(account: Account, member: Member, ms: number, next: () => void) {
  member.cancelStep = account.after(ms, next);
}

/** Starts an activity, and cuts off the one under way. */
export function begin(account: Account, member: Member, state: string, description: string, cause: string) {
  member.cancelStep?.();
  cancelWait(account, member);
  if (member.activity) finish(account, member, "Cancelled");
  member.outgoing = undefined;
  const now = account.clock.now();
  member.activity = {
    order: account.next(),
    ActivityId: account.uuid(),
    AutoScalingGroupName: member.group.name,
    AutoScalingGroupARN: member.group.arn,
    Description: `${description}: ${member.id}`,
    Cause: `At ${iso(now).slice(0, 19)}Z ${cause}.`,
    StartTime: new Date(now),
    StatusCode: "InProgress",
    Progress: 30,
    Details: JSON.stringify({ "Subnet ID": "subnet-0123456789abcdef0", "Availability Zone": member.machine.zone }),
  };
  member.group.activities.push(member.activity);
  setState(account, member, state);
  member.group.wake();
}

export function finish(account: Account, member: Member, status: string, move?: Move, message?: string) {
  const { activity, group } = member;
  member.activity = undefined;
  Object.assign(activity, { StatusCode: status, Progress: 100, EndTime: new Date(account.clock.now()) });
  if (message) activity.StatusMessage = message;
  group.wake();
  if (!move) return;
  const succeeded = status === "Successful";
  const type = `EC2 Instance ${move.transition === "launch" ? "Launch" : "Terminate"} ${succeeded ? "Successful" : "Unsuccessful"}`;
  account.emit("aws.autoscaling", type, [group.arn, account.arn("ec2", `instance/${member.id}`)], {
    Origin: move.origin,
    Destination: move.destination,
    Action: move.action,
    Description: activity.Description,
    StartTime: activity.StartTime.toISOString(),
    EndTime: activity.EndTime.toISOString(),
    RequestId: activity.ActivityId,
    ActivityId: activity.ActivityId,
    EC2InstanceId: member.id,
    StatusCode: succeeded ? "InProgress" : status,
    StatusMessage: message ?? "",
    Details: JSON.parse(activity.Details),
    Cause: activity.Cause,
    AutoScalingGroupName: group.name,
  });
}

export function enterService(account: Account, member: Member, move?: Move) {
  member.inServiceAt = account.clock.now();
  for (const arn of member.group.targetGroupArns) register(account, arn, member.id);
  setState(account, member, "InService");
  finish(account, member, "Successful", move);
}

function enterPool(account: Account, member: Member, move: Move) {
  const state = member.group.warmPool?.state ?? "Stopped";
  member.machine.targetState = `Warmed:${state}`;
  if (state !== "Running") powerOff(account, member.machine, state === "Stopped" ? "stop" : "hibernate");
  later(account, member, state === "Running" ? 0 : account.timing.powerOff, () => {
    setState(account, member, `Warmed:${state}`);
    finish(account, member, "Successful", move);
  });
}

function gate(account: Account, member: Member, move: Move) {
  const { group } = member;
  waitForHooks(account, member, move, (result) => {
    if (result === "CONTINUE") {
      group.launchFailures = 0;
      return (move.destination === "WarmPool" ? enterPool : enterService)(account, member, move);
    }
    group.noLaunchBefore = account.clock.now() + account.timing.relaunch * 2 ** Math.min(4, group.launchFailures++);
    account.after(group.noLaunchBefore - account.clock.now(), group.wake);
    finish(account, member, "Cancelled", move, "Instance failed to complete user's Lifecycle Action: it was abandoned");
    const skipHooks = !account.quirks.terminateHookAfterAbandonedLaunch;
    terminate(account, member, "an instance was taken out of service in response to a launch failure", skipHooks);
  });
}

const GROW = "an instance was started in response to a difference between desired and actual capacity";

export function launch(
  account: Account,
  group: Group,
  destination: "AutoScalingGroup" | "WarmPool",
  spec = {},
): Member {
  const pooled = destination === "WarmPool";
  const state = pooled ? "Warmed:Pending" : "Pending";
  const targetState = pooled ? `Warmed:${group.warmPool.state}` : "InService";
  const member = createMember(account, group, state, { ...spec, targetState });
  begin(account, member, state, `Launching a new EC2 instance${pooled ? " into warm pool" : ""}`, GROW);
  powerOn(account, member.machine);
  later(account, member, account.timing.boot, () => gate(account, member, launching("EC2", destination)));
  return member;
}

export function launchFromPool(account: Account, member: Member) {
  const delay = member.machine.state === "running" ? account.timing.react : account.timing.boot;
  member.machine.targetState = "InService";
  begin(account, member, "Pending", "Launching a new EC2 instance from warm pool", GROW);
  powerOn(account, member.machine);
  later(account, member, delay, () => gate(account, member, launching("WarmPool", "AutoScalingGroup")));
}

/** The group's own load balancers drain before the terminate hook begins. */
export function afterDeregistration(account: Account, member: Member, next: () => void) {
  const delays = member.group.targetGroupArns.map((arn) => deregister(account, arn, member.id));
  if (delays.some((delay) => delay > 0)) later(account, member, Math.max(...delays), next);
  else next();
}

function retain(account: Account, member: Member, state: string) {
  setState(account, member, `${state}:Retained`);
  finish(
    account,
    member,
    "Cancelled",
    undefined,
    "The instance is retained because its lifecycle action was abandoned",
  );
}

export function forget(account: Account, member: Member) {
  member.group.members.delete(member.id);
  account.members.delete(member.id);
}

export function terminate(account: Account, member: Member, cause: string, skipHooks = false) {
  const pooled = inPool(member);
  const state = pooled ? "Warmed:Terminating" : "Terminating";
  const move = leaving(pooled ? "WarmPool" : "AutoScalingGroup", "EC2");
  const proceed = (result) => {
    if (result === "ABANDON" && member.group.retainOnAbandon) return retain(account, member, state);
    destroy(account, member.machine);
    later(account, member, account.timing.powerOff, () => {
      forget(account, member);
      setState(account, member, pooled ? "Warmed:Terminated" : "Terminated");
      finish(account, member, "Successful", move);
    });
  };
  member.machine.targetState = pooled ? "Warmed:Terminated" : "Terminated";
  begin(account, member, state, `Terminating EC2 instance${pooled ? " from warm pool" : ""}`, cause);
  afterDeregistration(account, member, () =>
    skipHooks ? proceed("CONTINUE") : waitForHooks(account, member, move, proceed),
  );
}

export function returnToPool(account: Account, member: Member, cause: string) {
  const move = leaving("AutoScalingGroup", "WarmPool");
  begin(account, member, "Warmed:Pending", "Scaling in EC2 instance into warm pool", cause);
  afterDeregistration(account, member, () =>
    waitForHooks(account, member, move, (result) => {
      if (result === "ABANDON" && member.group.retainOnAbandon) retain(account, member, "Warmed:Pending");
      else enterPool(account, member, move);
    }),
  );
}

export function replaceRootVolume(account: Account, member: Member) {
  const { machine, group } = member;
  begin(
    account,
    member,
    "ReplacingRootVolume",
    "Replacing the root volume of EC2 instance",
    "an instance refresh began",
  );
  waitForHooks(account, member, inPlace("terminate"), () => {
    account.tell("machine", { kind: "stop", machine });
    later(account, member, account.timing.replaceRootVolume, () => {
      machine.templateVersion = launchVersion(account, group);
      machine.imageOverride = launchImage(group);
      machine.rootVolumeAttachedAt = account.clock.now();
      setState(account, member, "RootVolumeReplaced");
      if (machine.state === "running") account.tell("machine", { kind: "reboot", machine, freshDisk: true });
      later(account, member, account.timing.react, () => {
        setState(account, member, "Pending");
        gate(account, member, inPlace("launch"));
      });
    });
  });
}
