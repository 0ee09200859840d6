import { SECOND } from "../../../src/base/clock.ts";
import type { Account } from "./account.ts";
import { invalid } from "./errors.ts";
import { findGroup, type Hook, type Member } from "./groups.ts";
import type { LifecycleAction, Place, Result } from "./types.ts";

export const TRANSITIONS = {
  launch: "autoscaling:EC2_INSTANCE_LAUNCHING",
  terminate: "autoscaling:EC2_INSTANCE_TERMINATING",
};

export interface Move {
  transition: "launch" | "terminate";
  origin: Place;
  destination: Place;
  action: "Launch" | "Terminate" | "ReplaceRootVolume";
}

export function setState(account: Account, member: Member, state: string) {
  member.state = state;
  account.tell("state", { instanceId: member.id, group: member.group.name, state });
}

/** Holds the member in `<state>:Wait` until every hook of the move has continued, or one has abandoned. */
export function waitForHooks(account: Account, member: Member, move: Move, done: (result: Result) => void) {
  const hooks = [...member.group.hooks.values()].filter(({ transition }) => transition === move.transition);
  if (hooks.length === 0) return done("CONTINUE");
  const base = member.state;
  const lag = account.quirks.actionLagMs;
  const open = new Map(hooks.map((hook) => [hook.name, openAction(account, member, hook, move, lag)]));
  member.wait = { open, base, done };
  Object.assign(member.activity, {
    StatusCode: move.transition === "launch" ? "MidLifecycleAction" : "MidTerminatingLifecycleAction",
    Progress: move.transition === "launch" ? 40 : 60,
  });
  setState(account, member, `${base}:Wait`);
  for (const entry of [...open.values()]) {
    account.tell("action", entry.action);
    if (lag === 0) announce(account, member, entry, move);
  }
}

function openAction(account: Account, member: Member, hook: Hook, move: Move, lag: number) {
  const action: LifecycleAction = {
    token: account.uuid(),
    group: member.group.name,
    hook: hook.name,
    instanceId: member.id,
    transition: move.transition,
    origin: move.origin,
    destination: move.destination,
    startedAt: account.clock.now(),
    heartbeats: [],
  };
  account.actions.push(action);
  const expire = (seconds: number, endedBy) =>
    account.after(seconds * SECOND, () =>
      endAction(account, member, hook.name, { result: hook.defaultResult, endedBy }),
    );
  const entry = {
    action,
    hook,
    cancelAnnouncement: lag > 0 ? account.after(lag, () => announce(account, member, entry, move)) : undefined,
    cancelGlobal: expire(hook.globalSeconds, "global-timeout"),
    cancelHeartbeat: expire(hook.heartbeatSeconds, "heartbeat-timeout"),
    heartbeat() {
      action.heartbeats.push(account.clock.now());
      entry.cancelHeartbeat();
      entry.cancelHeartbeat = expire(hook.heartbeatSeconds, "heartbeat-timeout");
    },
  };
  return entry;
}

function announce(account: Account, member: Member, { action, hook }, move: Move) {
  const bare = account.quirks.bareEvents && (move.origin === "EC2" || move.destination === "EC2");
  const pooled = move.origin === "WarmPool" || move.destination === "WarmPool";
  action.event = account.event(
    "aws.autoscaling",
    `EC2 Instance-${move.transition} Lifecycle Action`,
    [member.group.arn],
    {
      LifecycleActionToken: action.token,
      AutoScalingGroupName: action.group,
      LifecycleHookName: hook.name,
      EC2InstanceId: member.id,
      LifecycleTransition: TRANSITIONS[move.transition],
      ...(hook.metadata && { NotificationMetadata: hook.metadata }),
      ...((pooled || !bare) && { Origin: move.origin, Destination: move.destination, Action: move.action }),
    },
  );
  account.tell("event", action.event);
}

function close(account: Account, entry, ending) {
  entry.cancelAnnouncement?.();
  entry.cancelGlobal();
  entry.cancelHeartbeat();
  account.tell("action", Object.assign(entry.action, ending, { endedAt: account.clock.now() }));
}

export function cancelWait(account: Account, member: Member) {
  const open = member.wait?.open;
  member.wait = undefined;
  for (const entry of open?.values() ?? []) close(account, entry, { endedBy: "cancelled" });
}

export function endAction(account: Account, member: Member, hookName: string, ending) {
  const { open, base, done } = member.wait;
  const entry = open.get(hookName);
  open.delete(hookName);
  close(account, entry, ending);
  if (open.size > 0 && ending.result === "CONTINUE") return;
  cancelWait(account, member);
  Object.assign(member.activity, { StatusCode: "InProgress" });
  setState(account, member, `${base}:Proceed`);
  member.cancelStep = account.after(account.timing.react, () => done(ending.result));
}

/** The open action that a heartbeat or a completion addresses. */
export function findAction(account: Account, input) {
  const { LifecycleActionToken: token, InstanceId: id, LifecycleHookName: hookName } = input;
  if (!token && !id) throw invalid("Either a lifecycle action token or an instance ID must be given");
  if (token && token.length !== 36) throw invalid("Value at 'lifecycleActionToken' must have a length of 36");
  const group = findGroup(account, input.AutoScalingGroupName);
  for (const member of id ? [group.members.get(id)] : group.members.values()) {
    const entry = member?.wait?.open.get(hookName);
    if (entry?.action.event && (!token || entry.action.token === token)) return { member, entry };
  }
  throw invalid(`No active Lifecycle Action found with ${token ? `token ${token}` : `instance ID ${id}`}`);
}
