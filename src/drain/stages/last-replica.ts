import { backoff, SECOND } from "../../base/clock.ts";
import { getOrAdd, mapLimited } from "../../base/collections.ts";
import { isLasting, messageOf } from "../../base/errors.ts";
import type { Blocker } from "../../model/blocker.ts";
import type { NodeView } from "../../model/node.ts";
import { hasEnded, type PodView } from "../../model/pod.ts";
import { WORK } from "../../model/work.ts";
import { familyOf, lastHere, serves } from "../../policy/replicas.ts";
import { deploymentNameOf } from "../../policy/single-replica.ts";
import { updateTally, withDark } from "../../state/tally.ts";
import type { Needs } from "../../worker/job.ts";
import { readElsewhere } from "../peers.ts";
import type { Kept, Pass, Stage, StageRun } from "../stage.ts";
import { Decider, type Decision } from "./last-replica/decide.ts";
import { PeerWatch, readyByFamily } from "./last-replica/peer-watch.ts";

/** How long an answer of "it may go" holds. Well within the time for which a keeper waits. */
const FRESH_MS = 10 * SECOND;

/** Keeps a workload's last Ready pod until another is Ready on a node that stays. */
export const lastReplica: Stage = {
  reads: "The other replicas",
  start: (job) => (job.settings.keepServing === "off" || WORK[job.work].hurried ? {} : new LastReplica(job)),
  forecast: async ({ pods }) =>
    pods.flatMap(({ pod, lastReplica }) =>
      lastReplica ? { kind: "last-replica", reason: `another replica of ${familyOf(pod)} to be Ready` } : [],
    ),
};

/** A pod that has come up for eviction as the last of its workload on this node. */
interface Last {
  pod: PodView;
  decision?: Decision & { at: number; failure?: string };
  lookAt: number;
  looks: number;
  /** Its workload's Ready pods elsewhere, as they were when it was last decided to look. */
  ready?: string;
}

class LastReplica implements StageRun {
  private readonly lasts = new Map<string, Last>();
  private readonly decider: Decider;
  private readonly watch: PeerWatch;
  private looking: Promise<void> | undefined;

  constructor(private readonly job: Needs<"cloud" | "cluster" | "lock" | "measure" | "postEvent">) {
    this.decider = new Decider(job);
    this.watch = new PeerWatch(job);
  }

  async keeps(pass: Pass): Promise<Kept> {
    const waiting = pass.toEvict.filter((pod) => this.lasts.get(pod.uid)?.decision?.stays && !pass.isGoing(pod));
    const pods = this.lastAmong(waiting, pass);
    const ready = await this.watch.read(pods, pass.node.name);
    for (const last of pods.flatMap(({ uid }) => this.lasts.get(uid) ?? [])) {
      const now = ready ? (ready.get(familyOf(last.pod)) ?? "") : last.ready;
      if (now !== last.ready) Object.assign(last, { ready: now, lookAt: 0 });
    }
    return this.hold(pods, pass);
  }

  async beforeEvicting(pass: Pass, pods: readonly PodView[]): Promise<Kept> {
    const now = this.job.clock.now();
    const unsure = (pass.terms.kubeletDead ? [] : this.lastAmong(pods, pass)).filter((pod) => {
      const last = getOrAdd(this.lasts, pod.uid, (): Last => ({ pod, lookAt: 0, looks: 0 }));
      if (last.decision && !last.decision.stays && now > last.decision.at + FRESH_MS)
        Object.assign(last, { decision: undefined, lookAt: 0 });
      return last.decision?.stays !== false;
    });
    return this.hold(unsure, pass);
  }

  /** Names each workload that has gone dark. */
  async afterEvicting({ pods, node }: Pass): Promise<void> {
    const here = new Map(pods.map((pod) => [pod.uid, pod]));
    for (const [uid, last] of this.lasts) {
      if (here.has(uid) && !here.get(uid)?.graceEndsAt) continue;
      if (!last.decision) await this.looking;
      this.lasts.delete(uid);
      const { pod, decision, ready } = last;
      const why =
        decision?.stays && !decision.failure && !ready ? "its last Ready pod could wait no longer" : decision?.dark;
      if (why && !pods.some((other) => serves(other) && familyOf(other) === familyOf(pod)))
        reportDark(this.job, node, pod, why);
    }
  }

  tidy(): Promise<void> {
    return this.decider.keepers.tidy();
  }

  private lastAmong(going: readonly PodView[], { pods, isGoing }: Pass): PodView[] {
    const uids = new Set(going.map(({ uid }) => uid));
    const others = pods.filter((pod) => !uids.has(pod.uid));
    const last = lastHere(
      going,
      others.filter((pod) => !isGoing(pod)),
    );
    const families = [...going, ...others].filter((pod) => !hasEnded(pod)).map(familyOf);
    for (const family of last.map(familyOf))
      if (families.indexOf(family) !== families.lastIndexOf(family)) this.decider.replicated.add(family);
    return last;
  }

  /** The look goes on beside the drain, so the node's other pods never wait for it. */
  private hold(pods: readonly PodView[], pass: Pass): Kept {
    const { clock, scope } = this.job;
    const lasts = pods.flatMap(({ uid }) => this.lasts.get(uid) ?? []);
    const due = lasts.filter(({ lookAt }) => clock.now() >= lookAt);
    for (const { lookAt } of lasts) pass.wakeAt(lookAt);
    if (due.length > 0) {
      this.looking ??= this.look(due, pass).finally(() => {
        this.looking = undefined;
        scope.wake();
      });
    }
    return new Map(lasts.map((last) => [last.pod.uid, blockerFor(last)]));
  }

  private async look(lasts: readonly Last[], pass: Pass): Promise<void> {
    const { cluster, clock, log } = this.job;
    const { successors } = this.decider;
    // A change that comes meanwhile sets it to 0, and is not lost.
    for (const last of lasts) last.lookAt = Number.POSITIVE_INFINITY;
    const reading = readElsewhere(
      cluster,
      lasts.map(({ pod }) => pod),
      pass.node.name,
    );
    await mapLimited(lasts, 10, async (last) => {
      const family = familyOf(last.pod);
      let decision: Decision & { failure?: string };
      try {
        const elsewhere = await reading;
        last.ready ??= readyByFamily(elsewhere.pods).get(family) ?? "";
        decision = await this.decider.decide(last.pod, elsewhere, pass);
      } catch (error) {
        const stays = !isLasting(error) && clock.now() < successors.giveUpAt(family);
        if (!stays) log.warn(`Not waiting for another replica of ${family}: ${messageOf(error)}`);
        decision = { stays, failure: messageOf(error) };
      }
      const at = clock.now();
      last.decision = { ...decision, at };
      const pause = decision.failure
        ? backoff(++last.looks, SECOND / 4, 5 * SECOND)
        : backoff(++last.looks, 2 * SECOND, 30 * SECOND);
      const giveUpAt = decision.failure ? successors.giveUpAt(family) : this.decider.giveUpAt(family);
      if (decision.stays) last.lookAt = Math.min(last.lookAt, at + pause, giveUpAt);
    });
  }
}

function blockerFor({ pod, decision }: Last): Blocker {
  const subject = familyOf(pod);
  if (decision?.failure) return { kind: "unread", subject: "The other replicas", detail: decision.failure };
  return { kind: decision ? "last-replica" : "replica-check", subject };
}

function reportDark(
  { log, measure, postEvent, lock, instanceId, group }: Needs<"measure" | "postEvent" | "lock">,
  node: NodeView,
  pod: PodView,
  why: string,
): void {
  const workload = familyOf(pod);
  const note = `${workload} has no Ready pod while node ${node.name} is drained: ${why}`;
  log.warn(note, { workload });
  updateTally(lock, (tally) => withDark(tally, workload));
  measure({ WorkloadsDown: 1 }, { instanceId, group: group.name, node: node.name, workload });
  const deployment = deploymentNameOf(pod);
  const about = pod.owner && {
    ...(deployment ? { apiVersion: "apps/v1", kind: "Deployment", name: deployment } : pod.owner),
    namespace: pod.namespace,
  };
  postEvent(node, { type: "Warning", reason: "NoReadyPod", note, about });
}
