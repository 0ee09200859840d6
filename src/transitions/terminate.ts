import { MINUTE, SECOND } from "../base/clock.ts";
import { count, firstFew } from "../base/text.ts";
import { Drain } from "../drain/drain.ts";
import { isOn } from "../model/machine.ts";
import { isInterruption } from "../model/work.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { stopForDrain } from "../rollout/own-drain.ts";
import { interruptionOf } from "../state/marks.ts";
import { abandon, type Complete, type Job, type Next, proceed, type Task, wait } from "../worker/job.ts";

/** How long after its machine started a node may still join. */
const JOINING_MS = 3 * MINUTE;

/** An instance leaves service: for good, for the warm pool, for a new root volume, or to a Spot interruption. */
export class Termination implements Task {
  private drain: Drain | undefined;
  private nameFreeAt = 0;
  private readonly startedAt: number;

  constructor(private readonly job: Job) {
    this.startedAt = job.clock.now();
  }

  async shortcut(): Promise<Complete | undefined> {
    const { clock, tracker, work } = this.job;
    const machine = await tracker.readMachine();
    if (!machine || isOn(machine)) return undefined;
    const verdict = proceed(`EC2 says that the instance is ${machine.state}`);
    const interrupted = isInterruption(work) || (tracker.latest && interruptionOf(tracker.latest, clock.now()));
    // Spot has ended a drain that was under way.
    return interrupted && tracker.latest ? this.withUnsignalled(verdict) : verdict;
  }

  async lookAhead(): Promise<void> {
    this.drain = new Drain(this.job);
    const node = await this.job.tracker.find(true);
    if (node) this.drain.lookAhead(node);
  }

  async step(): Promise<Next> {
    const { clock, tracker, times } = this.job;
    this.drain ??= new Drain(this.job);
    let node = await tracker.find(true);
    if (!node && !tracker.latest) {
      this.job.cordonDone();
      const joinsUntil = Math.min((tracker.machine?.startedAt ?? times.since) + JOINING_MS, times.deadline);
      if (clock.now() < joinsUntil) return wait({ kind: "young-instance" }, joinsUntil);
      node = await tracker.findAsOf(Math.max(joinsUntil, this.startedAt));
      if (!node) return proceed("the instance has no node");
    }
    // Pods outlive a deleted Node for a while. Its name is ours to go by unless another Node has taken it.
    const orphaned = !node;
    node ??= tracker.latest;
    if (!node || (orphaned && (await this.isTaken(node.name)))) {
      return (await tracker.findAsOf(clock.now()))
        ? wait({ kind: "registered-again" }, clock.now() + SECOND)
        : proceed("the instance's Node is gone");
    }
    const waiting = await this.drain.step(node, orphaned);
    if (waiting) return waiting;
    // No budget holds a dead node, so a deletion past one does not fail its drain.
    if (isKubeletDead(node, clock.now())) {
      const verdict = this.withForcedPods(proceed("its kubelet is dead, so no pod can be told to stop"));
      return { ...verdict, unsignalled: isInterruption(this.job.work) };
    }
    if (!this.job.lock.noted.cutOff) return this.withForcedPods(proceed("the node is drained"));
    // The deletion may have failed, and an invocation that took over may have ended the drain in good order.
    await this.job.confirm("afresh");
    return this.giveUp("out of time, so the pods that were held were told to stop");
  }

  async timeUp(blocker: string, failed: boolean): Promise<Next> {
    const { settings, tracker, work, lock } = this.job;
    if (!failed && !tracker.latest) return proceed("the instance has no node");
    const left = await this.drain?.podsLeft();
    if (!left && !failed)
      return wait({ kind: "error", detail: `its pods could not be listed; waiting for ${blocker}` });
    if (left?.length === 0 && !lock.noted.cutOff)
      return this.withForcedPods(proceed(`the node is empty; out of time while waiting for ${blocker}`));

    const reason = left
      ? `out of time with ${count(left.length, "pod")} left`
      : `out of time, and the cluster could not be asked: ${blocker}`;
    if (settings.onDrainTimeout === "force" || isInterruption(work)) {
      const pods = [...(this.drain?.forcedPods ?? []), ...(left ?? [])];
      const verdict = { ...proceed(reason), forced: true, pods, workloads: this.drain?.workloadsLeft };
      return left ? this.withUnsignalled(verdict) : { ...verdict, unsignalled: true };
    }
    return this.giveUp(reason, left);
  }

  async tidy(): Promise<void> {
    await this.drain?.tidy();
  }

  /** Asked once a second, however many pods wake the drain. */
  private async isTaken(name: string): Promise<boolean> {
    const { clock, cluster } = this.job;
    const askedAt = clock.now();
    if (askedAt < this.nameFreeAt + SECOND) return false;
    const taken = !!(await cluster.nodes.named(name));
    if (!taken) this.nameFreeAt = askedAt;
    return taken;
  }

  private async giveUp(reason: string, left: readonly string[] = []): Promise<Complete> {
    const { tracker, instanceId } = this.job;
    const pods = [...(this.drain?.forcedPods ?? []), ...left];
    const drain = `the drain of ${tracker.latest?.name ?? instanceId}`;
    await stopForDrain(this.job, { reason: `${drain} was abandoned: ${firstFew([reason, ...pods], 4)}` });
    return { ...abandon(reason), pods, workloads: this.drain?.workloadsLeft };
  }

  private async withUnsignalled(verdict: Complete): Promise<Complete> {
    const names = await this.drain?.unsignalledPods();
    if (names?.length === 0) return verdict;
    const said = names ? `never told to stop: ${firstFew(names, 5)}` : "its pods could not be listed";
    return { ...verdict, reason: `${verdict.reason}; ${said}`, unsignalled: true };
  }

  private withForcedPods(verdict: Complete): Complete {
    const pods = this.drain?.forcedPods ?? [];
    return pods.length > 0
      ? {
          ...verdict,
          reason: `${verdict.reason}, by deleting ${count(pods.length, "pod")}`,
          pods,
          workloads: this.drain?.workloadsLeft,
          forced: true,
        }
      : verdict;
  }
}
