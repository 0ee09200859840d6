import { backoff, SECOND, sleep } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { underPolicy } from "../config/group-policy.ts";
import { Forecaster } from "../drain/forecast.ts";
import type { Group } from "../model/group.ts";
import { nameOf } from "../model/pod.ts";
import { WORK } from "../model/work.ts";
import { recordOfGroup } from "../state/group-record.ts";
import { assessLiveness } from "../upkeep/liveness.ts";
import { chooseToRetire, logAbout } from "../upkeep/retire.ts";
import { logUnprotected } from "../upkeep/unprotected.ts";
import { logCompletion } from "../worker/completion-report.ts";
import { proceed } from "../worker/job.ts";
import { NodeTracker } from "../worker/node-tracker.ts";
import type { Answer, Observer } from "../worker/runtime.ts";
import { WaitTimes } from "../worker/wait-times.ts";
import { type Assignment, STAY_WITHOUT_CLUSTER_MS } from "../worker/worker.ts";
import type { Actor } from "./actor.ts";
/** Logs what would be done, and lets each instance go on. Not even a Lease is written. */
export const dryRunFor = (rt: Observer): Actor => ({
  work: (assignment) => letGo(underPolicy(rt, assignment.group), assignment),
  noteInterruption: async () => "noted",
  noteRebalance: async (node) => ({ outcome: "ignored", reason: `dry run: would have new pods avoid ${node.name}` }),
  markOutdated: async () => ({ outcome: "ignored", reason: "dry run: would mark the outdated nodes" }),
  settle: async () => undefined,
  tidy: async () => {},
  protect: (survey, attempt) => logUnprotected(rt, survey, attempt),
  async tend(group, { nodes, leases }, attempt) {
    const what = `group ${group.name}`;
    const record = recordOfGroup(leases, group.name);
    const liveness = await attempt(what, () => assessLiveness(underPolicy(rt, group), group, nodes, record));
    const candidate = liveness && (await attempt(what, () => chooseToRetire(rt, group, liveness)));
    if (candidate) logAbout(rt, candidate).info(`Dry run: would have the instance replaced: ${candidate.reason}`);
    return liveness?.unhealthy ?? [];
  },
});

async function letGo(rt: Observer, { group, instanceId, action, eventTime, machine }: Assignment): Promise<Answer> {
  const { clock } = rt;
  const work = action?.work ?? "spot";
  const scope = rt.scope.child();
  const tracker = new NodeTracker(rt, instanceId, scope);
  const who = () => ({ instanceId, group: group.name, node: tracker.latest?.name });
  const log = rt.log.with(() => ({ ...who(), node: tracker.latest?.name ?? null, work }));
  const times = new WaitTimes(rt, { group, instanceId, work, eventTime });
  const giveUpAt = clock.now() + STAY_WITHOUT_CLUSTER_MS;
  void action?.keepAlive(scope, log);
  void tracker.readMachine(machine);
  try {
    await times.estimate();
    const { task } = WORK[work];
    const would = async () =>
      task === "gate" ? "would wait for the node to be Ready" : logForecast({ ...rt, log, scope }, group, tracker);
    const verdict = proceed(`dry run: ${await would()}`);
    const { result, reason } = verdict;
    if (!action) return { outcome: "drained", reason, ...who() };
    for (let failures = 1; ; failures++) {
      try {
        if (!(await action.complete(result)))
          return { outcome: "ended", reason: "the lifecycle action had ended already", ...who() };
        logCompletion({ log, clock, times }, verdict);
        return { outcome: "completed", result, reason, ...who() };
      } catch (error) {
        if (clock.now() > giveUpAt) throw error;
        await sleep(clock, backoff(failures, SECOND / 4, 5 * SECOND));
      }
    }
  } finally {
    scope.close();
  }
}

async function logForecast(rt: Observer, group: Group, tracker: NodeTracker): Promise<string> {
  let failure = "";
  const read = <T>(_: string, reading: Promise<T>): Promise<T | undefined> =>
    reading.catch((error: unknown) => {
      failure = messageOf(error);
      return void rt.log.warn(`Dry run: ${failure}`);
    });
  const node = await read("", tracker.find(true));
  const forecast = node && (await new Forecaster(rt).of({ node, group, machine: tracker.machine }, read));
  if (!forecast) return failure ? `the cluster could not be asked: ${failure}` : "the instance has no node";
  for (const plan of forecast.pods) {
    const { action, reason, step, budgets, blocker, losses } = plan;
    rt.log.info(`Dry run: would ${action} ${nameOf(plan)}, which ${reason}`, {
      pod: nameOf(plan),
      step,
      budgets,
      blocker,
      losses,
    });
  }
  for (const { reason } of forecast.waits) rt.log.info(`Dry run: would wait for ${reason}`);
  return `would cordon and drain ${node.name}`;
}
