import { MINUTE, SECOND } from "../../base/clock.ts";
import { formatDuration } from "../../config/duration.ts";
import { isOurHook, type Settings } from "../../config/settings.ts";
import { type Group, isBastion, isControlPlane } from "../../model/group.ts";
import type { Hook } from "../../model/hook.ts";
import type { Finding } from "../answers.ts";
import { shell } from "../shell.ts";
import { findingsOf } from "./findings.ts";

/** A third of it may have passed when an invocation dies; then its Lease must run out and a sweep must come. */
const SAFE_HEARTBEAT_MS = 3 * MINUTE;
const HEARTBEATS_PER_GLOBAL_TIMEOUT = 100;
const USUAL_HEARTBEAT_SECONDS = { terminate: 1800, launch: 300 };
const TRANSITIONS = { terminate: "autoscaling:EC2_INSTANCE_TERMINATING", launch: "autoscaling:EC2_INSTANCE_LAUNCHING" };

/** The longest wait that the settings ask of a hook. */
function longestWait(settings: Settings, group: Group, on: Hook["on"]): [setting: string, ms: number] {
  if (on === "terminate") return ["DRAIN_TIMEOUT", settings.drainTimeout];
  return group.warmPool && settings.warmUpTimeout > settings.readyTimeout
    ? ["WARM_UP_TIMEOUT", settings.warmUpTimeout]
    : ["READY_TIMEOUT", settings.readyTimeout];
}

function putHook(settings: Settings, group: Group, on: Hook["on"], existing?: Hook): string {
  const usual = `node-drainer-${on}`;
  const name = existing?.name ?? usual;
  const needed = Math.ceil(longestWait(settings, group, on)[1] / HEARTBEATS_PER_GLOBAL_TIMEOUT / SECOND);
  const seconds = Math.max(USUAL_HEARTBEAT_SECONDS[on], needed);
  const result = on === "terminate" && existing ? existing.defaultResult : "CONTINUE";
  const command = shell`aws autoscaling put-lifecycle-hook --auto-scaling-group-name ${group.name} --lifecycle-hook-name ${name} --lifecycle-transition ${TRANSITIONS[on]} --heartbeat-timeout ${seconds} --default-result ${result}`;
  return isOurHook(settings, name) ? command : `Add ${usual} to HOOK_NAMES, and run: ${command}`;
}

function checkPresence(settings: Settings, group: Group, on: Hook["on"], hooks: readonly Hook[]): Finding {
  const { ok, warning, error } = findingsOf(`${on}-hook`, group.name);
  const names = hooks.filter((hook) => hook.on === on).map(({ name }) => name);
  const ours = names.filter((name) => isOurHook(settings, name));
  if (ours.length > 0) return ok(ours.join(", "));
  const missing = names.length > 0 ? `no ${on} hook in HOOK_NAMES (it has ${names.join(", ")})` : `no ${on} hook`;
  const fix = putHook(settings, group, on);
  const managed = group.tags.has("eks:nodegroup-name");
  if (on === "terminate") {
    return managed
      ? warning(`${missing}, so only EKS drains its nodes, for 15 minutes at most`, fix)
      : error(`${missing}, so its nodes go without being drained`, fix);
  }
  return group.warmPool
    ? (managed ? warning : error)(`a warm pool and ${missing}, so a node can be stopped with pods on it`, fix)
    : warning(`${missing}, so instances go into service before their nodes are Ready`, fix);
}

function checkTimeouts(settings: Settings, group: Group, hook: Hook): Finding[] {
  const { warning, error } = findingsOf("hook-timeouts", group.name);
  const { name, on, heartbeatTimeout, globalTimeout, defaultResult } = hook;
  const [setting, wait] = longestWait(settings, group, on);
  const fix = putHook(settings, group, on, hook);
  const findings = [
    globalTimeout < wait &&
      error(`${name} lasts ${formatDuration(globalTimeout)} at most, but ${setting} is ${formatDuration(wait)}`, fix),
    heartbeatTimeout < SAFE_HEARTBEAT_MS &&
      warning(
        `${name} has a heartbeat timeout of ${formatDuration(heartbeatTimeout)}, which does not survive a crash or a lost event`,
        fix,
      ),
    on === "launch" &&
      defaultResult === "ABANDON" &&
      warning(`${name} defaults to ABANDON, so no instance can launch while the function is down`, fix),
  ];
  return findings.filter((finding) => finding !== false);
}

/** `hooks` are all the group's, other parties' too. */
export function checkHooks(settings: Settings, group: Group, hooks: readonly Hook[]): Finding[] {
  const ours = hooks.filter(({ name }) => isOurHook(settings, name));
  if (ours.length === 0 && (isControlPlane(group) || isBastion(group))) {
    const role = isBastion(group) ? "bastions" : "the control plane";
    return [findingsOf("no-workers", group.name).ok(`it runs ${role}, so it needs no hooks and is not drained`)];
  }
  const timeouts = ours.flatMap((hook) => checkTimeouts(settings, group, hook));
  const fitting = findingsOf("hook-timeouts", group.name).ok("they fit the settings and the sweep");
  return [
    checkPresence(settings, group, "terminate", hooks),
    checkPresence(settings, group, "launch", hooks),
    ...(ours.length > 0 && timeouts.length === 0 ? [fitting] : timeouts),
  ];
}
