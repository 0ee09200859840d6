import { iso, SECOND, sleep } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { goingBy } from "../../model/blocker.ts";
import { isSameLeg, type Leg, legOf } from "../../model/refresh.ts";
import { WORK } from "../../model/work.ts";
import { byWorkload, titleOf } from "../../model/workload.ts";
import { noteSoundMoves } from "../../rollout/canary.ts";
import { markForRefresh } from "../../rollout/node-marks.ts";
import { legBehind, notedLeg, stopForDrain } from "../../rollout/own-drain.ts";
import { blameFor, describeShortfall, type Shortfall, shortfallOf } from "../../rollout/shortfall.ts";
import { marksOf } from "../../state/marks.ts";
import type { Move } from "../../state/work-record.ts";
import type { Standing } from "../../workloads/standing.ts";
import { type Action, type Cue, type Decision, first, type Hold, type Stage, uidsOf, warning } from "../stage.ts";

const REFRESH_READ_MS = 3 * SECOND;
/** How long a workload that cannot be read holds up the evictions. */
const INSIST_MS = 30 * SECOND;
const LOOK_EVERY_MS = 10 * SECOND;
/** After this long, a refresh is stopped on what was last seen. */
const LOOK_AGAIN_MS = 60 * SECOND;

/** Before anything is evicted: whose drain it is, and how each workload stands. `null` is nobody's. */
type Survey = { owner: Partial<Leg> | null; moves: Move[] };
/** From then on. `leg` is the one that is under way now. */
type Progress = { moved: Array<{ move: Move; standing: Standing; shortfall?: Shortfall }>; leg?: Leg };

const movedSince = ({ record, began }: Cue): number => Date.parse(record.movedSince ?? "") || began;

async function survey(cue: Cue): Promise<Survey | undefined> {
  const { group, node, reads, optional, toEvict, workloads } = cue;
  const { instanceId } = node;
  if (!group || !instanceId) return undefined;
  const read = async () => (await legBehind({ ...cue, group, instanceId })) ?? null;
  const asking = reads.recent(`refresh behind ${instanceId}`, Number.POSITIVE_INFINITY, read);
  const leg = await optional("The instance refresh", asking, { atMost: REFRESH_READ_MS });
  const marked = marksOf(node).avoid?.refresh;
  const known = cue.record.refresh ?? (leg === undefined ? marked : undefined);
  const owner = known ? { id: known } : leg;
  if (!owner) return owner === null ? { owner, moves: [] } : undefined;

  // What runs on this node alone will not be back.
  const serving = byWorkload(toEvict).filter(({ pods }) => pods.some(({ ready, pinned }) => ready && !pinned));
  const moves = serving.map(async (each): Promise<Move[]> => {
    const controller = await optional("The moved workloads", workloads.controllerOf(each), { atMost: INSIST_MS });
    if (!controller) return [];
    const { kind, namespace, name } = each.workload;
    const unready = each.pods.filter(({ ready }) => !ready).length || undefined;
    return [{ kind, namespace, name, ready: controller.ready, whole: controller.ready >= controller.wanted, unready }];
  });
  return { owner, moves: (await Promise.all(moves)).flat() };
}

async function progress(cue: Cue, moves: readonly Move[]): Promise<Progress | undefined> {
  const { group, reads, optional, cloud, workloads, staying } = cue;
  // Pods that are left are not held for this, and once they are out, waiting costs them nothing.
  const patience = { on: [], atMost: staying && INSIST_MS * 4 };
  const also = moves.map(({ kind, namespace, name }) => ({ kind, namespace, name, apiVersion: "apps/v1" }));
  const standings = await optional("The moved workloads", workloads.standings(cue, [], { also }), patience);
  if (!standings || !group) return undefined;
  const moved = standings.flatMap((standing, index) => {
    const move = moves[index];
    return move && standing.controller
      ? { move, standing, shortfall: shortfallOf(move, standing, movedSince(cue)) }
      : [];
  });
  if (!moved.some(({ shortfall }) => shortfall)) return { moved };
  const asking = reads.polled("refresh", LOOK_EVERY_MS, () => cloud.refreshes.latest(group.name).then(legOf));
  const leg = await asking.catch(() => notedLeg(cue.record));
  return { moved, leg };
}

function record({ owner, moves }: Survey, { node, toEvict, began }: Cue): Decision {
  const marked = marksOf(node).avoid?.refresh;
  const what = "a note of the workloads that move";
  if (!owner)
    return { actions: [{ what, run: ({ lock }) => lock.note({ apart: true }, marked ? undefined : "no hurry") }] };
  const run: Action["run"] = async (job) => {
    // The event that announced the refresh may have been lost, and the sweep may be a minute away.
    if (!marked) await markForRefresh(job, job.group).catch((error: unknown) => job.log.warn(messageOf(error)));
    const { id: refresh, back, autoRollback } = owner;
    const leg = { refresh, back: back || undefined, autoRollback: autoRollback || undefined };
    await job.lock.store({ ...leg, moved: moves, movedSince: iso(began) });
  };
  return {
    holds: moves.map((move) => ({ blocker: { kind: "moved-pods", subject: titleOf(move) }, on: "hook" })),
    actions: [first(toEvict.length > 0 ? uidsOf(toEvict) : "hook", { what, run })],
  };
}

/** It may have been scaled down since its controller was read, and a watch may have missed its pods' start. */
async function lookAgain(earlier: Standing, cue: Cue): Promise<Standing> {
  const { clock, scope, workloads } = cue;
  const { workload } = earlier;
  const afresh = { since: clock.now() - SECOND, lease: undefined };
  for (const until = clock.now() + LOOK_AGAIN_MS; clock.now() < until && !scope.closed; await sleep(clock, SECOND)) {
    const [standing] = await workloads
      .controllerOf({ workload, pods: [] }, SECOND)
      .then(() => workloads.standings(cue, [], { also: [workload], afresh }))
      .catch(() => []);
    if (standing) return standing;
  }
  return earlier;
}

const stop = (move: Move, earlier: Standing, cue: Cue): Action => ({
  what: "stopping the instance refresh",
  async run(job) {
    const { title, checkedBy } = earlier;
    const standing = await lookAgain(earlier, cue);
    const shortfall = standing.controller && shortfallOf(move, standing, movedSince(cue));
    if (!shortfall) return;
    const { count, verdict } = describeShortfall(shortfall);
    const blames = await blameFor(job, shortfall).catch(() => []);
    await stopForDrain(job, {
      reason: `${title} ${count} after its pods were moved${verdict}${goingBy(checkedBy)}`,
      blames,
    });
    job.lock.note({ stopped: true });
  },
});

function follow({ moved, leg }: Progress, cue: Cue): Decision {
  const { record, settings, staying, wasHeld } = cue;
  // Once the refresh is over, or has turned back, there is no next batch to protect.
  const ours = !!leg && isSameLeg(leg, notedLeg(record));
  const roomIsComing = ours
    ? !record.stopped || (leg.autoRollback && !leg.back)
    : !!leg?.back && leg.id === record.refresh;
  const holds: Hold[] = [];
  for (const { move, standing, shortfall } of moved) {
    const { title: subject, here, pods, awaits, toGo, checkedBy } = standing;
    if (!shortfall) continue;
    if (ours && !record.stopped) {
      const { count, verdict } = describeShortfall(shortfall);
      const atMost = awaits === "shutdown" ? undefined : settings.readyTimeout;
      const blocker = { kind: "moved-pods", subject, detail: count + verdict, checkedBy } as const;
      // A successor may be made long after its pod went, as from a dead node.
      const steppedAt = Math.max(0, ...shortfall.stuck.map(({ createdAt }) => createdAt));
      holds.push({ blocker, on: "hook", atMost, left: toGo, steppedAt, onExpiry: stop(move, standing, cue) });
    }
    // Its last serving pods, which the pace has given up, stay until the refresh is stopped and its rollback is over.
    const hangsOnNode = shortfall.stuck.length > 0 && pods.every((pod) => !pod.ready || here.includes(pod));
    if (hangsOnNode && roomIsComing)
      holds.push({
        blocker: { kind: "moved-first", subject },
        on: uidsOf(here.filter(wasHeld)),
        // A rollback may itself be waiting for this drain.
        atMost: ours ? undefined : settings.readyTimeout,
        left: standing.stepsLeft,
      });
  }
  if (!staying || record.stopped || moved.some(({ shortfall }) => shortfall)) return { holds };

  const excused = moved.filter(
    ({ move, standing }) => standing.pods.filter(({ ready }) => ready).length < Math.min(move.ready, standing.wanted),
  );
  const warnings = excused.flatMap(({ standing: { title, pods } }) => {
    const pod = pods.find(({ ready }) => !ready);
    const why = pod?.unschedulable ? "cannot start while this Node exists" : "is not failing for the move";
    return pod ? warning(`Not waiting for ${title}: pod ${pod.name} ${why}`) : [];
  });
  // The pods of a version that is failing come on top of the replicas that its controller counts.
  const sound = moved
    .filter((each) => each.move.whole && !excused.includes(each) && each.standing.pods.every(({ ready }) => ready))
    .map(({ standing }) => standing.title);
  return {
    actions: [...warnings, { what: "a note for the soak", once: true, run: (job) => noteSoundMoves(job, sound) }],
  };
}

/**
 * In a refresh's own drain, holds the hook until what was moved is Ready again, and stops the refresh if it is not. If
 * moved pods never get Ready the node may never get empty, so each workload's time counts from when its latest pod left.
 */
export const movedWorkloads: Stage<Survey | Progress> = {
  async read(cue) {
    const { work, terms, record } = cue;
    if (WORK[work].hurried || terms.urgent || record.apart) return undefined;
    if (!record.moved) return survey(cue);
    return terms.kubeletDead ? undefined : progress(cue, record.moved);
  },

  decide: (cue, facts) => ("moved" in facts ? follow(facts, cue) : record(facts, cue)),
};
