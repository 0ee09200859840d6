import { MINUTE, sleep } from "../base/clock.ts";
import { quote } from "../base/text.ts";
import { isOurHook } from "../config/settings.ts";
import { carriesClusterTag, type Group } from "../model/group.ts";
import { staggerFor } from "../policy/crowd.ts";
import { Action, ourHooks } from "../worker/action.ts";
import type { Answer, Observer } from "../worker/runtime.ts";
import type { Actor } from "./actor.ts";
import type { HookEvent } from "./parse.ts";

/** Describe can lag behind a new wait, and a heartbeat behind Describe. */
const PROOF_RETRY_MS = [300, 700, 1500];

/** The group, or why it is none of our business. */
export async function readOurGroup(rt: Observer, name: string): Promise<Group | string> {
  const { clusterName } = rt.settings;
  const group = await rt.cloud.groups.named(name);
  if (!group) return `there is no group ${quote(name)} in this account and region`;
  return carriesClusterTag(group.tags, clusterName)
    ? group
    : `group ${quote(name)} does not carry the tag of cluster ${clusterName}`;
}

/** Lets the invocation's other drains wait for this instance's cordon. Returns the function that ends their wait. */
export function announceCordon(rt: Observer, instanceId: string): () => void {
  let done = (): void => {};
  rt.cordoning.set(
    instanceId,
    new Promise((resolve) => {
      done = resolve;
    }),
  );
  return done;
}

/** The event only says where to look. Nothing is touched until Auto Scaling has borne it out. */
export async function onHook(rt: Observer, actor: Actor, event: HookEvent): Promise<Answer> {
  const { instanceId, hook, token, on, time, origin } = event;
  const ignore = (reason: string): Answer => {
    rt.log.info(`Ignored: ${reason}`, { instanceId, group: event.group, node: null });
    return { outcome: "ignored", reason, instanceId, group: event.group };
  };
  if (!isOurHook(rt.settings, hook))
    return ignore(`hook ${quote(hook)} is not ours: HOOK_NAMES is ${rt.settings.hookNames.join(",")}`);

  // This changes nothing, so it starts now, to be there when the proof is.
  const machine = rt.cloud.machines.one(instanceId).catch(() => undefined);
  const cordonDone = announceCordon(rt, instanceId);
  const retries = time !== undefined && rt.clock.now() - time < MINUTE ? [...PROOF_RETRY_MS] : [];
  try {
    for (let first = true; ; first = false) {
      let group = await readOurGroup(rt, event.group);
      if (typeof group === "string") return ignore(group);
      const hold = first && time !== undefined ? staggerFor(group, instanceId, rt.clock.now() - time) : 0;
      if (hold > 0) await sleep(rt.clock, hold);
      if (!(await ourHooks(rt, group.name)).some((each) => each.name === hook && each.on === on)) {
        return ignore(`group ${quote(group.name)} has no ${on} hook ${quote(hook)}`);
      }
      const listed = group.instances.some(({ id }) => id === instanceId);
      if (!listed || (on === "terminate" && group.warmPool?.reuse)) group = await rt.cloud.groups.withPool(group);
      const instance = group.instances.find(({ id }) => id === instanceId);
      const action = instance && (await Action.prove(rt, group, instance, { on, hook, token }));
      // Without a token, nothing ties the event's time and origin to the wait that is open.
      if (action)
        return await actor.work({
          group,
          instanceId,
          action,
          machine,
          cordonDone,
          ...(token && { eventTime: time, origin }),
        });

      const pause = retries.shift();
      if (pause === undefined) {
        const state = instance ? `is ${instance.state}` : `is not in group ${quote(group.name)}`;
        return ignore(`this lifecycle action is not open (a replayed or made-up event?): the instance ${state}`);
      }
      await sleep(rt.clock, pause);
    }
  } finally {
    cordonDone();
  }
}
