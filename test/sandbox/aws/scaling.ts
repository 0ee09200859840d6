import { SECOND } from "../../../src/base/clock.ts";
import type { Account } from "./account.ts";
import {
  atRestInPool,
  type Group,
  inPool,
  isCapacity,
  isLeaving,
  isRetained,
  launchVersion,
  membersOf,
  unitsOf,
  upTo,
  weightOf,
} from "./groups.ts";
import { advanceRefresh } from "./refresh.ts";
import { launch, launchFromPool, returnToPool, terminate } from "./transitions.ts";

export const SHRINK =
  "an instance was taken out of service in response to a difference between desired and actual capacity";

/** From now on, each `group.wake()` brings the group a step towards what is desired. */
export function manage(account: Account, group: Group) {
  let due = false;
  group.wake = () => {
    if (due) return;
    due = true;
    account.after(account.timing.react, () => {
      due = false;
      reconcile(account, group);
    });
  };
  if (group.desired > 0 || group.warmPool) group.wake();
}

function reconcile(account: Account, group: Group) {
  if (group.deleting) {
    if (group.members.size === 0 && account.groups.get(group.name) === group) account.groups.delete(group.name);
    return;
  }
  const mayTerminate = !group.suspended.has("Terminate");
  const mayLaunch = !group.suspended.has("Launch") && account.clock.now() >= group.noLaunchBefore;
  if (mayTerminate) replaceUnhealthy(account, group);
  advanceRefresh(account, group);
  if (mayTerminate) releaseRebalanced(account, group);
  if (mayLaunch) grow(account, group);
  if (mayTerminate) shrink(account, group);
  sizePool(account, group, mayLaunch, mayTerminate);
}

function replaceUnhealthy(account: Account, group: Group) {
  if (group.suspended.has("ReplaceUnhealthy")) return;
  for (const member of membersOf(group)) {
    if (member.healthy || !(member.state === "InService" || atRestInPool(member))) continue;
    terminate(account, member, "an instance was taken out of service in response to a health check");
  }
}

function releaseRebalanced(account: Account, group: Group) {
  const outgoing = membersOf(group).filter((member) => member.outgoing === "rebalance");
  if (outgoing.length === 0) return;
  const warm = account.clock.now() - group.warmupSeconds * SECOND;
  const serving = membersOf(group).filter(({ state, inServiceAt }) => state === "InService" && inServiceAt <= warm);
  for (const member of upTo(unitsOf(serving) - group.desired, outgoing)) {
    terminate(account, member, "an instance was taken out of service in response to a rebalance recommendation");
  }
}

function grow(account: Account, group: Group) {
  const members = membersOf(group);
  const pooled = members.filter((member) => atRestInPool(member) && member.healthy);
  const capacity = unitsOf(members.filter((member) => isCapacity(member) && !member.outgoing));
  const version = launchVersion(account, group);
  // A refresh must not replace an outdated instance with an outdated one from the pool.
  const usable = group.refreshes.at(-1)?.batch.length
    ? pooled.filter(({ machine }) => machine.templateVersion === version)
    : pooled;
  for (let missing = group.desired - capacity; missing > 0; ) {
    const warm = usable.shift();
    if (warm) launchFromPool(account, warm);
    missing -= weightOf(warm ?? launch(account, group, "AutoScalingGroup"));
  }
}

const poolTarget = ({ warmPool, max, desired }: Group) =>
  warmPool ? Math.max(warmPool.minSize ?? 0, (warmPool.maxPrepared ?? max) - desired) : 0;

const poolOf = (group: Group) =>
  membersOf(group).filter((member) => inPool(member) && !isLeaving(member) && !isRetained(member));

/** The default termination policy: outdated instances first, then the oldest. */
function shrink(account: Account, group: Group) {
  const serving = membersOf(group).filter(({ state, outgoing }) => state === "InService" && !outgoing);
  const surplus = unitsOf(serving) - group.desired;
  if (surplus <= 0) return;
  const version = launchVersion(account, group);
  const current = ({ machine }) => Number(machine.templateVersion === version);
  const candidates = serving
    .filter((member) => !member.protectedFromScaleIn)
    .sort((a, b) => current(a) - current(b) || a.machine.launchTime - b.machine.launchTime);
  let room = group.warmPool?.reuse ? poolTarget(group) - poolOf(group).length : 0;
  for (const member of upTo(surplus, candidates)) (room-- > 0 ? returnToPool : terminate)(account, member, SHRINK);
}

function sizePool(account: Account, group: Group, mayLaunch: boolean, mayTerminate: boolean) {
  const pool = poolOf(group);
  const missing = poolTarget(group) - pool.length;
  for (let count = 0; mayLaunch && count < missing; count++) launch(account, group, "WarmPool");
  if (!mayTerminate || missing >= 0) return;
  for (const member of pool.filter(atRestInPool).slice(0, -missing)) terminate(account, member, "the warm pool shrank");
}

/** Auto Scaling learns of a machine that EC2 took down only with its next health check. */
export function noticeLater(account: Account, id: string) {
  account.after(account.timing.healthCheck, () => {
    const member = account.members.get(id);
    if (!member || member.machine.state === "running" || member.group.suspended.has("HealthCheck")) return;
    member.healthy = false;
    member.group.wake();
  });
}
