import { backoff, SECOND, sleep, within } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { underPolicy } from "../config/group-policy.ts";
import { WORK, type Work } from "../model/work.ts";
import { type Marks, marksOf } from "../state/marks.ts";
import type { Answer, Observer } from "../worker/runtime.ts";
import { WaitTimes } from "../worker/wait-times.ts";
import { type Assignment, STAY_WITHOUT_CLUSTER_MS } from "../worker/worker.ts";

const CLUSTER_READ_MS = 5 * SECOND;
/** A wait this young is taken to have begun in the dry run, so that a trial without access to the cluster holds nothing up. */
const JUST_BEGUN_MS = 30 * SECOND;

/** A dry run stores nothing, so a mark or a Lease shows real work. Throws when it cannot know. */
export async function hasBegun({ cluster, clock }: Observer, instanceId: string, work?: Work): Promise<boolean> {
  // A node in the warm pool keeps the marks of the wait that brought it there, which is over.
  const isUnfinished = ({ leaving }: Marks): boolean => !!leaving && (work !== "discard" || leaving.work === work);
  const look = async (): Promise<boolean> => {
    if ((await cluster.nodes.marked(instanceId)).map(marksOf).some(isUnfinished)) return true;
    return !!(await cluster.leases.named(instanceId));
  };
  const begun = await within(clock, CLUSTER_READ_MS, look());
  if (begun === undefined) throw new Error(`the cluster gave no answer within ${CLUSTER_READ_MS / SECOND} s`);
  return begun;
}

/**
 * A dry run is for what has not begun. Letting go of a real drain would cut off the pods that it waits for, and a node
 * that it left in the warm pool needs its gate. Keeps a drain's hook alive while the cluster is away, and gives an
 * answer if it stays away.
 */
export async function isForReal(
  rt: Observer,
  { group, instanceId, action, eventTime }: Assignment,
): Promise<boolean | Answer> {
  const { clock } = rt;
  const who = { instanceId, group: group.name };
  const log = rt.log.with({ ...who, node: null });
  const giveUpAt = Math.min(clock.now() + STAY_WITHOUT_CLUSTER_MS, rt.endsAt);
  const isYoung = eventTime !== undefined && clock.now() - eventTime < JUST_BEGUN_MS;
  const scope = rt.scope.child();
  void action?.keepAlive(scope, log);
  let times: WaitTimes | undefined;
  try {
    for (let failures = 1; ; failures++) {
      const begun = await hasBegun(rt, instanceId, action?.work).catch(messageOf);
      if (typeof begun === "boolean") return begun;
      if (!action || isYoung || action.ended || WORK[action.work].task !== "drain") return false;
      if (!times) {
        const { work, globalTimeout } = action;
        times = new WaitTimes(underPolicy(rt, group), { group, instanceId, work, eventTime, globalTimeout });
        await times.estimate();
      }
      // The machine goes either way, unless ABANDON can save it. That is left to the last, when no pod can be touched.
      if (clock.now() >= (group.retainsOnAbandon ? times.limit : times.deadline)) return group.retainsOnAbandon;
      if (clock.now() >= giveUpAt) {
        const reason = `dry run: it is not known whether a real drain has begun, so the sweep carries on: ${begun}`;
        log.warn(`Stopped (handed-over): ${reason}`);
        return { outcome: "handed-over", reason, ...who };
      }
      await sleep(clock, backoff(failures, SECOND / 4, 5 * SECOND));
    }
  } finally {
    scope.close();
  }
}
