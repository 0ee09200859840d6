import { iso } from "../base/clock.ts";
import type { CheckAnswer } from "./answers.ts";
import { checkAccess } from "./check/access.ts";
import { checkConcurrency } from "./check/concurrency.ts";
import { checkFunction } from "./check/function.ts";
import { checkGroups } from "./check/groups.ts";
import { checkAutoscaler } from "./check/left-behind.ts";
import { checkLoadBalancers } from "./check/load-balancers.ts";
import { checkPauses } from "./check/pauses.ts";
import { checkAutoProtect } from "./check/policy.ts";
import { checkRules } from "./check/rules.ts";
import { checkWebhook } from "./check/webhook.ts";
import type { Inspection } from "./inspection.ts";

/** Whether the set-up is sound. What cannot be read is a finding too, and stops no other check. */
export async function check(inspection: Inspection): Promise<CheckAnswer> {
  const { settings, clock, askedBy } = inspection;
  const access = checkAccess(inspection);
  const nodes = access.then((result) => result.nodes);
  const parts = await Promise.all([
    checkFunction(inspection),
    checkConcurrency(inspection),
    checkWebhook(inspection),
    checkAutoProtect(settings),
    checkRules(inspection),
    access.then((result) => result.findings),
    nodes.then((read) => (read ? checkAutoscaler(inspection) : [])),
    nodes.then((read) => (read ? checkPauses(inspection) : [])),
    checkLoadBalancers(inspection),
    checkGroups(inspection, nodes),
  ]);
  const findings = parts.flat();
  const ok = findings.every(({ level }) => level !== "error");
  return { outcome: "checked", cluster: settings.clusterName, at: iso(clock.now()), ok, askedBy, findings };
}
