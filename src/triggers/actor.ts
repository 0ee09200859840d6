import { messageOf } from "../base/errors.ts";
import { isDryRun, policyOf, underPolicy } from "../config/group-policy.ts";
import type { Group } from "../model/group.ts";
import type { LeaseView } from "../model/lease.ts";
import type { Machine } from "../model/machine.ts";
import type { NodeView } from "../model/node.ts";
import { isRefusal } from "../model/refusal.ts";
import { markForRefresh } from "../rollout/node-marks.ts";
import { type Examine, rollInWindows } from "../rollout/window.ts";
import { isDrained, marksOf } from "../state/marks.ts";
import { taskFor } from "../transitions/tasks.ts";
import { tendControls } from "../upkeep/controls.ts";
import { removeDeadNodes } from "../upkeep/dead-nodes.ts";
import { undoPastScaleDowns } from "../upkeep/departed.ts";
import { removeStaleLeases } from "../upkeep/leases.ts";
import type { Unhealthy } from "../upkeep/liveness.ts";
import { type Attempt, orFail, settleMarkedNodes } from "../upkeep/marked-nodes.ts";
import { noteRefresh } from "../upkeep/refresh-rota.ts";
import { type Noted, noteInterruption, noteRebalance } from "../upkeep/spot.ts";
import { type Surroundings, tendGroup } from "../upkeep/tend.ts";
import { type GroupSurvey, protectGroups } from "../upkeep/unprotected.ts";
import type { Answer, Runtime } from "../worker/runtime.ts";
import { type Assignment, work } from "../worker/worker.ts";
/** Our labelled nodes and our Leases. */
export interface Stored {
  nodes: NodeView[];
  leases: LeaseView[];
}

/** A trigger can only look. What it finds it hands to this, which for a group in dry run only undoes our own marks. */
export interface Actor {
  work(assignment: Assignment): Promise<Answer>;
  /** Puts a Spot warning on the machine's node. */
  noteInterruption(machine: Machine, group: Group, since: number): Promise<Noted>;
  noteRebalance(node: NodeView, instanceId: string, group: Group, time: number): Promise<Verdict>;
  markOutdated(group: Group): Promise<Verdict>;
  /** For a machine that has stopped or is gone. */
  settle(instanceId: string): Promise<Answer | undefined>;
  /** Returns the instances that have been unhealthy for long. */
  tend(group: Group, surroundings: Surroundings, attempt: Attempt): Promise<Unhealthy[]>;
  /** Sees to the roll windows, once the groups are tended. */
  roll(groups: Group[], surroundings: Surroundings, attempt: Attempt): Promise<void>;
  protect(survey: GroupSurvey, attempt: Attempt): Promise<void>;
  /** `notOurs` is missing where a pool could not be read, which may hold an instance that still waits. */
  tidy(
    stored: Stored & { groups: Group[]; allNodes: NodeView[] },
    notOurs: Promise<Set<string>> | undefined,
    attempt: Attempt,
  ): Promise<unknown>;
}

type Verdict = Pick<Answer, "outcome" | "reason">;

export const actorFor = (rt: Runtime, examine: Examine): Actor => ({
  work(assignment) {
    const { group, instanceId } = assignment;
    const { settings, problems } = policyOf(rt.settings, group);
    for (const { message } of problems)
      rt.log.warn(`Not used: ${message}`, { instanceId, group: group.name, node: null });
    return work({ ...rt, settings }, assignment, taskFor);
  },
  noteInterruption: (machine, group, since) => noteInterruption(underPolicy(rt, group), machine, group, since),
  noteRebalance: async (node, instanceId, group, time) => ({
    outcome: "reconciled",
    reason: await noteRebalance(rt, node, { instanceId, group: group.name }, time),
  }),
  async markOutdated(group) {
    await markForRefresh(rt, group);
    await noteRefresh(rt, group).catch((error: unknown) => {
      rt.log.warn(`Could not note the refresh for the sweep: ${messageOf(error)}`, { group: group.name });
    });
    return { outcome: "reconciled", reason: "the marks on the group's nodes match its instance refresh" };
  },
  async settle(instanceId) {
    const nodes = await rt.cluster.nodes.marked(instanceId);
    if (nodes.length === 0) return undefined;
    const lock = await rt.cluster.leases.named(instanceId).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
    });
    const drained = nodes.filter((node) => marksOf(node).leaving);
    await settleMarkedNodes(rt, { nodes: drained, leases: lock ? [lock] : [], groups: [] }, orFail);
    const reason = "its Node is removed if EC2 says that the machine is gone";
    return { outcome: "reconciled", reason, instanceId, node: nodes[0]?.name };
  },
  tend: (group, surroundings, attempt) => tendGroup(underPolicy(rt, group), group, surroundings, attempt),
  roll: (groups, surroundings, attempt) => rollInWindows(rt, examine, { ...surroundings, groups }, attempt),
  protect: (survey, attempt) => protectGroups(rt, survey, attempt),
  tidy(stored, notOurs, attempt) {
    // The nodes of a group in dry run lose our marks, as if they had left the cluster's groups.
    const groups = stored.groups.filter((group) => !isDryRun(rt.settings, group));
    const isTrial = groups.length === 0 && rt.settings.dryRun;
    return Promise.all([
      attempt("marked nodes", () => settleMarkedNodes(rt, { ...stored, groups }, attempt)),
      attempt("drained nodes without our label", () => {
        // They may be newer than the groups, so Auto Scaling is asked about them afresh.
        const known = new Set(stored.nodes.map(({ uid }) => uid));
        const nodes = stored.allNodes.filter((node) => isDrained(node) && !known.has(node.uid));
        return settleMarkedNodes(rt, { nodes, leases: stored.leases, groups: [] }, attempt);
      }),
      attempt("past scale-downs", () => undoPastScaleDowns(rt, groups, stored.allNodes)),
      removeDeadNodes(rt, groups, stored.allNodes, attempt),
      notOurs && !isTrial && attempt("the controls", () => tendControls(rt, stored)),
      notOurs && attempt("Leases", async () => removeStaleLeases(rt, { ...stored, notOurs: await notOurs })),
    ]);
  },
});
