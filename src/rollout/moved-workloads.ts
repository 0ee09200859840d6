import { iso, MINUTE, SECOND, within } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Blocker } from "../model/blocker.ts";
import type { NodeView } from "../model/node.ts";
import type { PodView } from "../model/pod.ts";
import { isSameLeg, type Leg, legOf } from "../model/refresh.ts";
import type { Replicas } from "../model/replica.ts";
import { hangsOn, type Shortfall, shortfallOf } from "../policy/recovery.ts";
import { marksOf } from "../state/marks.ts";
import type { Move } from "../state/work-record.ts";
import { type Wait, wait } from "../worker/job.ts";
import { noteSoundMoves } from "./canary.ts";
import { blameFor, byWorkload, survey, titleOf } from "./moves.ts";
import { markForRefresh } from "./node-marks.ts";
import { type Drainer, legBehind, notedLeg, stopForDrain } from "./own-drain.ts";

const REFRESH_READ_MS = 3 * SECOND;
/** How long a workload that cannot be read holds up the evictions. */
const INSIST_MS = 30 * SECOND;
const LAST_PODS_LOOK_MS = 2 * SECOND;

type WakeAt = (time: number) => void;

const detailOf = ({ ready, needed }: Shortfall): string => `has ${ready} of ${needed} replicas Ready`;

function verdictOn({ stuck }: Shortfall): string {
  const homeless = stuck.find(({ unschedulable }) => unschedulable);
  return homeless ? ` (${homeless.name}: ${homeless.unschedulable?.split(/\.? (preemption:|no new claims)/)[0]})` : "";
}

/** In a refresh's own drain, sees that what was moved is Ready again before the next batch may begin. */
export class MovedWorkloads {
  /** `null` if it is no refresh's, and `undefined` if that cannot be told. */
  private readonly owner: Promise<Leg | null | undefined>;
  private prepared = false;
  private insistUntil: number | undefined;
  private nextLook: Wait | undefined;
  private readonly recovered = new Set<string>();
  private readonly stallLookAt = new Map<string, number>();
  private readonly lastPods = new Map<string, { kept: boolean; until: number }>();

  constructor(private readonly job: Drainer) {
    this.owner = legBehind(job).then(
      (leg) => leg ?? null,
      (error: unknown) => {
        if (!job.scope.closed) job.log.warn(`Could not tell whether a refresh is running: ${messageOf(error)}`);
        return undefined;
      },
    );
  }

  private get moves(): Move[] {
    return this.job.lock.noted.moved ?? [];
  }

  /** Notes how many replicas are Ready, before anything is evicted. */
  async prepare(node: NodeView, toEvict: readonly PodView[]): Promise<void> {
    const { clock, lock, group, log } = this.job;
    if (this.prepared || lock.noted.moved || lock.noted.apart) return;
    const marked = marksOf(node).avoid?.refresh;
    const leg = await within(clock, REFRESH_READ_MS, this.owner);
    const refresh = leg === undefined ? marked : leg?.id;
    if (leg === null) lock.note({ apart: true }, marked ? undefined : "no hurry");
    if (refresh) {
      // The event that announced the refresh may have been lost, and the sweep may be a minute away.
      if (!marked) await markForRefresh(this.job, group).catch((error: unknown) => log.warn(messageOf(error)));
      this.insistUntil ??= clock.now() + INSIST_MS;
      const moved = await survey(this.job, toEvict, (error) => {
        if (clock.now() < (this.insistUntil ?? 0)) throw error;
        return void log.warn(`Not waiting for a moved workload to be Ready again: ${messageOf(error)}`);
      });
      await lock.store({ refresh, moved, back: leg?.back || undefined, autoRollback: leg?.autoRollback || undefined });
    }
    this.prepared = true;
  }

  /**
   * Call while pods are left. If moved pods never get Ready, a budget or a last replica never lets the node get empty,
   * so each workload has READY_TIMEOUT from when its latest pod left, whatever holds the others.
   */
  async stopIfStalled(node: NodeView, toEvict: readonly PodView[], wakeAt: WakeAt): Promise<void> {
    const { clock, lock } = this.job;
    if (this.moves.length === 0 || lock.noted.stopped) return;
    const here = byWorkload(toEvict);
    for (const move of this.moves) {
      const title = titleOf(move);
      const left = here.get(title)?.pods.length ?? 0;
      // The first release did not count them.
      if (left < (move.left ?? Number.POSITIVE_INFINITY))
        this.update(move, {
          left,
          since: iso(clock.now()),
          awaited: undefined,
          unmoved: undefined,
        });
      const lookAt = Math.max(this.dueAt(move), this.stallLookAt.get(title) ?? 0);
      if (toEvict.length === 0 || lock.noted.stopped) continue;
      if (clock.now() >= lookAt) {
        this.stallLookAt.set(title, clock.now() + MINUTE);
        const replicas = await this.job.cluster.workloads.podsOf(move).catch(() => undefined);
        if (replicas) await this.judgeStall(move, node, replicas);
      }
      wakeAt(Math.max(this.dueAt(move), this.stallLookAt.get(title) ?? 0));
    }
  }

  /**
   * A workload's last serving pods, which another stage has kept and would now give up, stay until the refresh is
   * stopped, and then while a rollback makes room for their successors.
   */
  async keep(node: NodeView, toEvict: readonly PodView[], kept: ReadonlyMap<string, unknown>, wakeAt: WakeAt) {
    const { clock } = this.job;
    const mine = new Map<string, Blocker>();
    const here = this.moves.length > 0 ? byWorkload(toEvict.filter(({ ready }) => ready)) : undefined;
    for (const move of this.moves) {
      const subject = titleOf(move);
      const pods = here?.get(subject)?.pods ?? [];
      const isKept = pods.some(({ uid }) => kept.has(uid));
      if (isKept && !move.kept)
        this.update(move, { kept: true, ...(!move.since && { since: iso(clock.now()), unmoved: true }) });
      if (isKept || !move.kept || pods.length === 0) continue;
      let look = this.lastPods.get(subject);
      if (!look || clock.now() >= look.until) {
        const hangs = await this.mustStay(move, node).catch(() => look?.kept ?? false);
        look = { kept: hangs, until: clock.now() + (hangs ? LAST_PODS_LOOK_MS : 5 * LAST_PODS_LOOK_MS) };
        this.lastPods.set(subject, look);
      }
      if (!look.kept) continue;
      wakeAt(look.until);
      for (const { uid } of pods) mine.set(uid, { kind: "moved-first", subject });
    }
    return mine;
  }

  /** Call once the node is empty. Stops the roll-out if they have had their time. */
  async pending(): Promise<Wait | undefined> {
    const { clock, settings, lock, times } = this.job;
    const now = clock.now();
    if (!lock.noted.moved || lock.noted.stopped) return undefined;
    if (!lock.noted.emptiedAt) lock.note({ emptiedAt: iso(now) });
    const emptiedAt = Date.parse(lock.noted.emptiedAt ?? "");
    const giveUpAt = Math.min(emptiedAt + settings.readyTimeout, times.deadline);
    if (now < (this.nextLook?.wakeAt ?? 0)) return this.nextLook;

    const lagging = await this.firstLagging();
    if (!lagging) return void (await noteSoundMoves(this.job));
    // Once the refresh is over, or has turned back, there is no next batch to protect.
    if (!this.isOurs(await this.currentLeg())) return undefined;
    if (now >= giveUpAt) return void (await this.stop(...lagging));
    const pause = Math.min(10 * SECOND, Math.max(SECOND / 2, (now - emptiedAt) / 5));
    const blocker: Blocker = {
      kind: "moved-pods",
      subject: titleOf(lagging[0]),
      detail: detailOf(lagging[1]) + verdictOn(lagging[1]),
    };
    this.nextLook = wait(blocker, Math.min(giveUpAt, now + pause));
    return this.nextLook;
  }

  private update(move: Move, fields: Partial<Move>): void {
    Object.assign(move, fields);
    this.job.lock.note({ moved: this.moves }, "no hurry");
  }

  private dueAt({ since }: Move): number {
    return since ? Date.parse(since) + this.job.settings.readyTimeout : Number.POSITIVE_INFINITY;
  }

  private async currentLeg(): Promise<Leg | undefined> {
    return legOf(await this.job.cloud.refreshes.latest(this.job.group.name));
  }

  private isOurs(leg: Leg | undefined): boolean {
    return !!leg && isSameLeg(leg, notedLeg(this.job.lock.noted));
  }

  private async judgeStall(move: Move, node: NodeView, replicas: Replicas): Promise<void> {
    const { clock, times } = this.job;
    const shortfall = shortfallOf(move, replicas, times.began);
    if (!shortfall) return;
    // What is missing was moved by another drain, and its time counts from then.
    if (move.unmoved) {
      const missingSince = Math.min(clock.now(), ...shortfall.stuck.map((pod) => pod.createdAt));
      this.update(move, { since: iso(Math.max(missingSince, Date.parse(move.since ?? ""))), unmoved: undefined });
      if (clock.now() < this.dueAt(move)) return void this.stallLookAt.delete(titleOf(move));
    }
    // A StatefulSet's successor is created only once the pod has stopped, and its time counts from then.
    if (move.kind === "StatefulSet") {
      const stopping = replicas.pods.some((pod) => pod.leaving && pod.node === node.name);
      const createdAt = shortfall.stuck.map((pod) => pod.createdAt);
      if (stopping && createdAt.length === 0) return;
      const startsAt = createdAt.length > 0 && !move.awaited ? Math.min(...createdAt) : 0;
      if (startsAt > Date.parse(move.since ?? "")) this.update(move, { since: iso(startsAt), awaited: true });
      if (clock.now() < this.dueAt(move)) return void this.stallLookAt.delete(titleOf(move));
    }
    await this.stop(move, shortfall);
  }

  private async mustStay(move: Move, node: NodeView): Promise<boolean> {
    const { cluster, clock, lock } = this.job;
    const replicas = await cluster.workloads.podsOf(move);
    if (!replicas || !hangsOn(node.name, move, replicas)) return false;
    if (!lock.noted.stopped && clock.now() >= this.dueAt(move)) await this.judgeStall(move, node, replicas);
    const leg = await this.currentLeg();
    if (this.isOurs(leg)) return lock.noted.stopped ? !!leg?.autoRollback && !leg.back : clock.now() < this.dueAt(move);
    return !!leg?.back && leg.id === lock.noted.refresh;
  }

  private async stop(move: Move, shortfall: Shortfall): Promise<void> {
    const reason = `${titleOf(move)} ${detailOf(shortfall)} after its pods were moved${verdictOn(shortfall)}`;
    await stopForDrain(this.job, { reason, blames: await blameFor(this.job, shortfall).catch(() => []) });
    this.job.lock.note({ stopped: true });
  }

  private async firstLagging(): Promise<[Move, Shortfall] | undefined> {
    const { cluster, times, log } = this.job;
    for (const move of this.moves) {
      const title = titleOf(move);
      const counted =
        this.recovered.has(title) || move.ready === 0 ? undefined : await cluster.workloads.replicas(move);
      // The count is cheap. Only when it is short do the pods have to say whether that is the move's doing.
      const short = counted && counted.ready < Math.min(move.ready, counted.wanted);
      const replicas = short ? await cluster.workloads.podsOf(move) : undefined;
      const shortfall = replicas && shortfallOf(move, replicas, times.began);
      if (shortfall) return [move, shortfall];
      const unready = replicas?.pods.find(({ ready, leaving }) => !ready && !leaving);
      if (unready) {
        const why = unready.unschedulable ? "cannot start while this Node exists" : "is not failing for the move";
        log.warn(`Not waiting for ${title}: pod ${unready.name} ${why}`, { verdict: unready.unschedulable });
        this.update(move, { whole: undefined });
      }
      this.recovered.add(title);
    }
    return undefined;
  }
}
