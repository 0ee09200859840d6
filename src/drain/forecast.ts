import { unique } from "../base/collections.ts";
import { underPolicy } from "../config/group-policy.ts";
import { plannedWait } from "../model/blocker.ts";
import type { Group } from "../model/group.ts";
import type { Machine } from "../model/machine.ts";
import type { NodeView } from "../model/node.ts";
import type { PlannedWait, PodPlan } from "../model/plan.ts";
import type { PodView } from "../model/pod.ts";
import { annotationWarnings } from "../policy/annotations.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { judge } from "../policy/rules.ts";
import { timetable } from "../policy/timetable.ts";
import { marksOf, withOwner } from "../state/marks.ts";
import { type Answers, Reads } from "../worker/reads.ts";
import type { Reader } from "../worker/runtime.ts";
import { Workloads } from "../workloads/workloads.ts";
import { type Exposure, exposureOf, forecastPods, waitsOfPods } from "./forecast/pods.ts";
import { trafficOf } from "./schedule.ts";
import type { Action, Cue, Hold, Scene } from "./stage.ts";
import { BEFORE_LEAVING, WHILE_LEAVING } from "./stages.ts";

interface Subject {
  node: NodeView;
  group?: Group;
  machine?: Machine;
}

/** Gives `undefined` for what could not be read, and says so. */
type OrMissing = <T>(what: string, reading: Promise<T>) => Promise<T | undefined>;

export interface Forecast {
  pods: PodPlan[];
  waits: PlannedWait[];
  notes: string[];
  /** By title, for each workload that serves from the node. */
  exposures: Map<string, Exposure>;
}

/** What the stages hold, with all their waits laid side by side. None of their actions is run. */
async function askStages(scene: Scene, optional: OrMissing): Promise<{ holds: Hold[]; actions: Action[] }> {
  const holds: Hold[] = [];
  const asked: Action[] = [];
  const isHeld = ({ uid }: PodView): boolean => holds.some(({ on }) => typeof on !== "string" && on.includes(uid));
  const no = (): boolean => false;
  const cue: Cue = { ...scene, optional, isHeld, isHookHeld: false, wasHeld: no, isOver: no, doesWithout: no };
  for (const stage of [...BEFORE_LEAVING, ...WHILE_LEAVING]) {
    const facts = await stage.read(cue);
    const decision = facts === undefined ? {} : stage.decide(cue, facts);
    const { actions = [] } = decision;
    holds.push(...(decision.holds ?? []), ...actions.flatMap(({ meanwhile }) => meanwhile ?? []));
    asked.push(...actions);
  }
  return {
    holds: holds.filter(({ blocker }) => !["preparing", "replica-check"].includes(blocker.kind)),
    actions: asked,
  };
}

/** What a drain would do with a node, and wait for. It asks the drain's own stages, and nodes share their reads. */
export class Forecaster {
  private readonly answers: Answers = new Map();

  constructor(private readonly reader: Reader) {}

  /** `undefined` if the pods could not be read. */
  async of(subject: Subject, read: OrMissing): Promise<Forecast | undefined> {
    const scope = this.reader.scope.child();
    const reader = { ...underPolicy(this.reader, subject.group), scope };
    try {
      const found = await read(`The pods of ${subject.node.name}`, this.sceneOf(reader, subject));
      if (!found) return undefined;
      const { scene, standings } = found;
      const { holds, actions } = await askStages(scene, read);
      if (subject.group?.hasLoadBalancers) holds.unshift({ blocker: { kind: "group-balancers" }, on: [] });
      const pods = forecastPods(scene, standings, holds, actions);
      const [before, after] = [false, true].map((late) =>
        holds.filter(({ blocker }) => ["volume", "moved-pods", "pre-terminate"].includes(blocker.kind) === late),
      );
      const waitsOf = (some: Hold[] = []): PlannedWait[] => some.flatMap(({ blocker }) => plannedWait(blocker) ?? []);
      const waits = [...waitsOf(before), ...waitsOfPods(pods, reader.settings.drainTimeout), ...waitsOf(after)];
      const notes = unique([
        ...scene.toEvict.flatMap(annotationWarnings),
        ...actions.flatMap(({ says }) => says ?? []),
      ]);
      const serving = standings.filter(({ here }) => here.length > 0);
      const exposures = new Map(serving.map((standing) => [standing.title, exposureOf(standing, scene)]));
      return { pods, notes, exposures, waits: [...new Map(waits.map((wait) => [wait.reason, wait])).values()] };
    } finally {
      scope.close();
    }
  }

  private async sceneOf(reader: Reader, { node, group, machine }: Subject) {
    const { cluster, cloud, clock, settings, scope } = reader;
    const reads = new Reads(scope, this.answers);
    const workloads = new Workloads(reader, reads, false);
    const pods = (await cluster.pods.on(node.name)).map((pod) => withOwner(pod, marksOf(node)));
    const neverFinishes = await workloads.neverFinishing(pods);
    const now = clock.now();
    const kubeletDead = isKubeletDead(node, now);
    const verdictOn = (pod: PodView) =>
      judge(pod, { now, kubeletDead, waitForJobs: settings.waitForJobs, neverFinishes });
    const toEvict = pods.filter((pod) => ["evict", "defer"].includes(verdictOn(pod).action));
    const lists = unique(toEvict.map(({ namespace }) => namespace)).map((namespace) =>
      reads.common(`budgets ${namespace}`, Number.POSITIVE_INFINITY, () => cluster.pods.budgetsIn(namespace)),
    );
    const budgets = (await Promise.all(lists)).flat();
    const terms = { since: now, deadline: now + settings.drainTimeout, kubeletDead, force: false, urgent: false };
    const viewpoint = { node, group, terms, began: now, pods, budgets, isGoing: () => false };
    const [standings, refresh] = await Promise.all([
      workloads.standings(viewpoint, kubeletDead ? [] : toEvict),
      // The stage for moved pods reports a failure to read this.
      group && cloud.refreshes.running(group.name).catch(() => undefined),
    ]);
    const scene: Scene = {
      ...{ ...reader, ...viewpoint, now, reads, workloads, toEvict, imminent: toEvict, next: toEvict },
      ...{
        work: "terminate",
        orphaned: false,
        cordonPending: true,
        resumed: false,
        record: { refresh },
        waitingFor: [],
      },
      machine: async () => machine,
      staying: pods.filter((pod) => verdictOn(pod).action === "leave"),
      judge: verdictOn,
      slotOf: timetable(terms, { ...trafficOf(toEvict, budgets, standings, settings), rollingOut: !!refresh }),
    };
    return { scene, standings };
  }
}
