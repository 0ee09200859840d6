import { MINUTE, SECOND, within } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { Scope } from "../base/scope.ts";
import { isOurHook } from "../config/settings.ts";
import type { Group, Instance } from "../model/group.ts";
import type { ActionAddress, Hook, HookResult } from "../model/hook.ts";
import { workFor } from "../model/instance-state.ts";
import { WORK, type Work } from "../model/work.ts";
import type { Observer, Reader } from "./runtime.ts";

export async function ourHooks(rt: Pick<Reader, "cloud" | "settings">, group: string): Promise<Hook[]> {
  return (await rt.cloud.hooks.of(group)).filter(({ name }) => isOurHook(rt.settings, name));
}

export const hasTerminateHook = async (rt: Pick<Reader, "cloud" | "settings">, { name }: Group): Promise<boolean> =>
  (await ourHooks(rt, name)).some(({ on }) => on === "terminate");

type Prover = Pick<Observer, "cloud" | "clock" | "settings">;
type OpenHook = Hook & { address: ActionAddress };

/** A wait that is proved to be ours and open. It spans all our hooks on its transition, should there be several. */
export class Action {
  private provenAt = 0;
  private readonly firstSeenAt: number;
  private identifiedAt: number;
  private beating: Promise<void> | undefined;
  private open: OpenHook[];
  private readonly irreversible: boolean;

  private constructor(
    private readonly rt: Prover,
    group: Group,
    private readonly instance: Instance,
    readonly work: Work,
    open: OpenHook[],
  ) {
    this.open = open;
    this.firstSeenAt = rt.clock.now();
    this.identifiedAt = this.firstSeenAt;
    this.irreversible = !!WORK[work].final && !group.retainsOnAbandon;
  }

  /** Only a heartbeat that succeeds shows which hook is open. With a token, only that very action counts. */
  static async prove(
    rt: Prover,
    group: Group,
    instance: Instance,
    only: { on?: Hook["on"]; hook?: string; token?: string } = {},
  ): Promise<Action | undefined> {
    const hooks = (await ourHooks(rt, group.name)).map((hook): OpenHook => {
      const token = hook.name === only.hook ? only.token : undefined;
      return { ...hook, address: { group: group.name, hook: hook.name, instanceId: instance.id, token } };
    });
    for (const on of only.on ? [only.on] : (["terminate", "launch"] as const)) {
      const work = workFor(instance, on);
      const candidates = hooks.filter((hook) => hook.on === on);
      const named = candidates.filter(({ name }) => only.hook === undefined || name === only.hook);
      if (!work || named.length === 0) continue;
      const action = new Action(rt, group, instance, work, named);
      await action.beat();
      if (action.ended) continue;
      action.open.push(...candidates.filter((hook) => !named.includes(hook)));
      return action;
    }
    return undefined;
  }

  get ended(): boolean {
    return this.open.length === 0;
  }

  get globalTimeout(): number {
    return Math.min(...this.open.map((hook) => hook.globalTimeout));
  }

  /** Heartbeats until `owner` closes, whatever fails, and wakes it if the action ends. */
  async keepAlive(owner: Scope, log: Log): Promise<void> {
    const { clock } = this.rt;
    const beats = owner.child();
    for (let retryAt = 0; !beats.closed && !this.ended; ) {
      // The cap is for noticing that someone else has ended the action.
      const interval = Math.min(MINUTE, ...this.open.map((hook) => hook.heartbeatTimeout / 3));
      const dueAt = Math.max(retryAt, this.provenAt + interval);
      if (clock.now() < dueAt) {
        await beats.waitUntil(dueAt);
        continue;
      }
      try {
        await this.beat();
        if (!this.ended && !beats.closed) log.info("Heartbeat sent");
      } catch (error) {
        if (!beats.closed) log.warn(`Heartbeat failed, and will be tried again: ${messageOf(error)}`);
        retryAt = clock.now() + SECOND;
      }
    }
    owner.wake();
  }

  /** Throws unless the action was open a moment ago. An instance that can come back into service needs the fresher proof. */
  async confirm(how?: "afresh"): Promise<void> {
    const { clock } = this.rt;
    const age = clock.now() - this.provenAt;
    if (!this.irreversible) {
      if (how || age > SECOND) await this.beat();
    } else if (how || age > 10 * SECOND) {
      // This machine goes whatever happens, so trouble at AWS must not cost its pods their orderly exit.
      await within(clock, SECOND / 2, this.beat()).catch(() => {});
    }
    if (this.ended) throw new Error("The lifecycle action has ended");
  }

  /**
   * Without a token, the instance's next wait on the same hook answers to this address too, and would inherit this
   * deadline. Only the scaling activity tells them apart, so it is read once a minute and before giving up.
   */
  async endIfSuperseded(how?: "afresh"): Promise<void> {
    const { cloud, clock } = this.rt;
    const address = this.open.find(({ address }) => !address.token)?.address;
    if (!address || this.irreversible || clock.now() - this.identifiedAt < (how ? SECOND : MINUTE)) return;
    this.identifiedAt = clock.now();
    const reading = cloud.hooks.openActivity(address.group, address.instanceId, how && SECOND);
    const activity = await within(clock, 2 * SECOND, reading).catch(() => undefined);
    if (activity && activity.startedAt > this.firstSeenAt + SECOND) this.open = [];
  }

  beat(): Promise<void> {
    this.beating ??= this.sendBeats().finally(() => {
      this.beating = undefined;
    });
    return this.beating;
  }

  /** False if someone else had ended it. */
  async complete(result: HookResult): Promise<boolean> {
    if (this.sharesAddress) await this.endIfMovedOn();
    let completed = false;
    for (const hook of [...this.open]) {
      if (await this.rt.cloud.hooks.complete(hook.address, result)) completed = true;
      this.open = this.open.filter((other) => other !== hook);
    }
    return completed;
  }

  /**
   * Another wait on the same hook can follow within seconds, and without a token it has the same address: the launch
   * into service after a warm-up, and the termination of an instance that has just entered the pool.
   */
  private get sharesAddress(): boolean {
    const { task, needsReuse } = WORK[this.work];
    return (task === "warm-up" || !!needsReuse) && this.open.some(({ address }) => !address.token);
  }

  private async endIfMovedOn(): Promise<void> {
    const [member] = await this.rt.cloud.groups.members([this.instance.id]);
    if (member?.state !== this.instance.state) this.open = [];
  }

  private async sendBeats(): Promise<void> {
    const { cloud, clock } = this.rt;
    const sentAt = clock.now();
    const hooks = this.open;
    const alive = await Promise.all(hooks.map(({ address }) => cloud.hooks.heartbeat(address)));
    this.open = this.open.filter((hook) => alive[hooks.indexOf(hook)] !== false);
    // A drain harms no node that is terminated instead, so its later heartbeats are spared the call.
    if (this.sharesAddress && (!this.provenAt || WORK[this.work].task === "warm-up")) await this.endIfMovedOn();
    this.provenAt = sentAt;
  }
}
