import { MINUTE, SECOND, within } from "../../base/clock.ts";
import { isLasting, isThrottled, messageOf } from "../../base/errors.ts";
import { type Blocker, traitsOf } from "../../model/blocker.ts";
import type { PodView } from "../../model/pod.ts";
import { WORK } from "../../model/work.ts";
import { latestExit } from "../../policy/timetable.ts";
import type { Job } from "../../worker/job.ts";
import { type Action, type Cue, dueIn, type Hold, type Scene, type Stage, uidsOf, warning } from "../stage.ts";
import { stagesFor } from "../stages.ts";
import { Actions } from "./actions.ts";
import { Clocks, type Moment } from "./clocks.ts";

/** How long a read or an action that keeps failing holds the drain. */
const PATIENCE_MS = 2 * MINUTE;
/** How long a pass waits for all its reads together. A slower one goes on beside the drain. */
const READING_MS = SECOND;

/** What the stages hold in one pass. */
export interface Holding {
  /** What keeps the node in service, and with it every pod. */
  service?: Hold;
  pods: Map<string, Hold>;
  hook: Blocker[];
  wakeTimes: number[];
}

interface Pass extends Holding {
  scene: Scene;
  moment: Moment;
  /** The pods whose hold has run out. */
  overdue: Set<string>;
  actions: Action[];
}

/** Asks the stages, and is the one place where their holds meet the clock, the controls and the timetable. */
export class Engine {
  readonly actions: Actions;
  private clocks: Clocks | undefined;
  private readonly givenUp = new Set<string>();

  constructor(private readonly job: Job) {
    this.actions = new Actions(job);
  }

  /** Starts the stages' reads, so that their answers are there when the first pass needs them. */
  readAhead(scene: Scene): void {
    const cue = this.cueFor(this.newPass(scene), (_, reading) => reading.catch(() => undefined));
    const { before, during } = stagesFor(scene.work);
    // Nothing goes yet, so it is too early for a last look.
    const undecided = { isOver: () => false, isHeld: () => true };
    for (const stage of [...before, ...during]) stage.read({ ...cue, ...undecided }).catch(() => {});
  }

  /** `begin` takes the node out of service. No action starts once `isCurrent` says that the controls have changed. */
  async decide(scene: Scene, begin: () => Promise<Scene>, isCurrent: () => boolean): Promise<Holding> {
    const { lock, clock } = this.job;
    this.clocks ??= new Clocks({ ...lock.noted.holds });
    const pass = this.newPass(scene);
    this.clocks.beginPass(scene.now);
    await this.askAll(stagesFor(scene.work).before, pass, "service");
    if (!pass.service && isCurrent()) {
      pass.scene = await begin();
      await this.askAll(stagesFor(scene.work).during, pass, uidsOf(scene.toEvict));
    } else if (pass.service && !pass.service.firm) {
      // Only a firm hold can keep these any more, and other drains must learn that they go.
      const due = { ...this.newPass({ ...scene, next: dueIn(scene) }), actions: pass.actions };
      await this.askAll(stagesFor(scene.work).due, due, uidsOf(due.scene.next));
      for (const [uid, hold] of due.pods) if (hold.firm) pass.pods.set(uid, hold);
    }
    this.clocks.endPass(clock.now(), !!pass.service && !!scene.pause);
    if (this.clocks.changed) lock.note({ holds: this.clocks.stored }, "no hurry");
    this.clocks.changed = false;
    if (pass.actions.some(({ takes }) => takes)) await this.job.hearControls();
    for (const action of isCurrent() ? pass.actions : []) pass.wakeTimes.push(this.actions.start(action) ?? 0);
    return pass;
  }

  private newPass(scene: Scene): Pass {
    const { since, steering } = this.job.times;
    const { stoodStillMs, extendedMs, pause } = steering;
    const pausedMs = pause ? Math.max(0, scene.now - Math.max(since, Date.parse(pause.at))) : 0;
    const moment = { now: scene.now, creditMs: stoodStillMs + pausedMs, extendedMs };
    return { scene, moment, pods: new Map(), hook: [], wakeTimes: [], overdue: new Set(), actions: [] };
  }

  private cueFor(pass: Pass, optional: Cue["optional"]): Cue {
    const held = new Set(pass.pods.keys());
    return {
      ...pass.scene,
      optional,
      isHeld: ({ uid }) => held.has(uid),
      wasHeld: ({ uid }) => pass.overdue.has(uid),
      isHookHeld: pass.hook.length > 0,
      isOver: (hold) => pass.moment.now >= this.endOf(hold, pass),
      doesWithout: (what) => this.givenUp.has(what),
    };
  }

  /** `inDoubt` is what a stage holds while it cannot know. Those after the first that holds the node are not asked. */
  private async askAll(stages: readonly Stage[], pass: Pass, inDoubt: Hold["on"]): Promise<void> {
    const readUntil = this.job.clock.now() + READING_MS;
    for (const stage of stages) {
      const doubts: Hold[] = [];
      const cue = this.cueFor(pass, async (what, reading, hold) => {
        const { value, doubt } = await this.attempt(what, reading, readUntil, pass);
        if (doubt) doubts.push({ on: inDoubt, atMost: PATIENCE_MS, fixed: true, ...hold, ...doubt });
        return value;
      });
      const facts = await stage.read(cue);
      const { holds = [], actions = [], wakeAt = 0 } = facts === undefined ? {} : stage.decide(cue, facts);
      const standing = doubts.filter((doubt) => this.apply(doubt, pass));
      // What cannot be read may hold the machine too.
      pass.hook.push(...standing.map(({ blocker }) => blocker));
      for (const hold of holds) this.apply(hold, pass);
      for (const action of actions) this.ask(action, pass, standing.length > 0);
      pass.wakeTimes.push(wakeAt);
      if (pass.service) return;
    }
  }

  private async attempt<T>(
    what: string,
    reading: Promise<T>,
    until: number,
    pass: Pass,
  ): Promise<{ value?: T; doubt?: Omit<Hold, "on"> }> {
    const { clock, scope } = this.job;
    const blocker = (detail: string): Blocker => ({ kind: "unread", subject: what, detail });
    // Only the timetable limits the wait for a service that is slow or throttles, but is up.
    const patient = !pass.scene.terms.urgent && { atMost: undefined };
    try {
      const answered = await within(
        clock,
        Math.max(1, until - clock.now()),
        reading.then((value) => ({ value })),
      );
      if (answered) {
        this.clocks?.noteAnswer(blocker(""));
        return answered;
      }
      reading.then(scope.wake, scope.wake);
      return { doubt: { blocker: blocker("no answer yet") } };
    } catch (error) {
      const why = messageOf(error);
      const onExpiry = {
        ...warning(`${what} cannot be had, so the drain goes on without: ${why}`),
        what,
        key: "unread",
      };
      if (isLasting(error)) {
        pass.actions.push(onExpiry);
        return {};
      }
      pass.wakeTimes.push(clock.now() + 5 * SECOND);
      return { doubt: { blocker: blocker(why), onExpiry, ...(isThrottled(error) && patient) } };
    }
  }

  private ask(action: Action, pass: Pass, inDoubt: boolean): void {
    const { what, meanwhile } = action;
    if (this.actions.isDone(action)) return;
    if (!inDoubt) pass.actions.push(action);
    const failure = this.actions.failures.get(what);
    const failing = failure && {
      blocker: { kind: "preparing", subject: what, detail: failure.message } as const,
      ...{ atMost: meanwhile?.atMost ?? PATIENCE_MS, fixed: true },
    };
    // Its time runs only while it is being tried.
    const time = inDoubt ? { atMost: undefined } : failing;
    const stands = !failure?.refused && (!meanwhile || this.apply({ ...meanwhile, ...time }, pass));
    if (stands) this.givenUp.delete(what);
    else this.givenUp.add(what);
    if (!stands && failure) this.actions.reportDoingWithout(what, failure.message);
  }

  private endOf(hold: Hold, { scene, moment }: Pass): number {
    const end = this.clocks?.endOf(hold, moment) ?? Number.POSITIVE_INFINITY;
    return hold.on === "hook" && hold.onExpiry && !hold.fixed ? Math.min(end, scene.terms.deadline) : end;
  }

  /** False if its time is up. */
  private apply(hold: Hold, pass: Pass): boolean {
    const { now, terms, toEvict, slotOf, work } = pass.scene;
    const end = this.endOf(hold, pass);
    if (now >= end) {
      if (hold.onExpiry) pass.actions.push({ ...hold.onExpiry, once: true });
      for (const uid of typeof hold.on === "string" ? [] : hold.on) pass.overdue.add(uid);
      return false;
    }
    pass.wakeTimes.push(end);
    if (hold.on === "hook") {
      pass.hook.push(hold.blocker);
      return true;
    }
    if (hold.on === "service") {
      if (terms.urgent) return false;
      // At the deadline the machine goes either way, so it leaves service in time. Its pods wait for their own latest start.
      if (hold.firm || now < latestExit(terms)) pass.service ??= hold;
      pass.wakeTimes.push(latestExit(terms));
    }
    // A warming node serves nobody.
    const uids = new Set(WORK[work].hurried ? [] : hold.on === "service" ? uidsOf(toEvict) : hold.on);
    const lastsFor = (pod: PodView): boolean => {
      if (hold.yieldsToGrace) pass.wakeTimes.push(slotOf(pod).wholeGraceAt);
      return !hold.yieldsToGrace || now < slotOf(pod).wholeGraceAt;
    };
    for (const pod of uids.size > 0 ? toEvict : []) {
      const earlier = pass.pods.get(pod.uid);
      // A reason that is about to pass says less than one that lasts.
      const yields = !earlier || (!earlier.firm && (hold.firm || traitsOf(earlier.blocker).pod === "next"));
      if (uids.has(pod.uid) && yields && lastsFor(pod)) pass.pods.set(pod.uid, hold);
    }
    return true;
  }
}
