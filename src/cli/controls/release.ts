import { MINUTE, SECOND, sleep } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { count } from "../../base/text.ts";
import { podsStillToGo } from "../../inspect/pods-left.ts";
import { isRetained, isWaiting, workFor } from "../../model/instance-state.ts";
import { nameOf } from "../../model/pod.ts";
import { isInterruption, storedWork } from "../../model/work.ts";
import { lossesOf } from "../../policy/rules.ts";
import { changeControls } from "../../state/controls.ts";
import { indented, styled, table } from "../text.ts";
import { agreed, type ControlAnswer, type Hands, LOOK_EVERY_MS, type Steerer, warn } from "./desk.ts";
import { findTarget, placeOrder, type Target } from "./target.ts";

/** The function is left this long to end the wait itself, so that its log and its Events say who asked. */
const FUNCTION_FIRST_MS = 3 * SECOND;
/** A group's own load balancers come before the hook, and may take an hour. */
const ACTION_LAG_MS = 3 * SECOND;
const HOOK_OPENS_MS = MINUTE;

/** Says what is at stake. Returns the pods that are cut off, or `null` if they are not known. */
async function showStakes(steerer: Steerer, target: Target): Promise<string[] | null> {
  const { desk, out } = steerer;
  const { title, node, wait, instance, errors } = target;
  const launching = storedWork(wait?.work).task === "gate";
  const state = isRetained(instance) ? "is retained" : `waits for: ${wait?.blocker ?? "the function"}`;
  out.print([styled("bold", title), " ", state]);
  if (launching) {
    out.print(["It will enter service as it is, whether its node is Ready or not."]);
    return [];
  }
  try {
    if (node === undefined) throw new Error(errors[0]);
    const pods = node ? await desk.use((hands) => podsStillToGo(hands, node)) : [];
    const rows = pods.map((pod) => [
      styled("red", nameOf(pod)),
      [pod.owner && `${pod.owner.kind} ${pod.owner.name}`, pod.graceEndsAt && "is shutting down", ...lossesOf(pod)]
        .filter(Boolean)
        .join("; "),
    ]);
    const heading = `${count(pods.length, "pod")} will be cut off, with no eviction and whatever a PodDisruptionBudget says:`;
    out.print([pods.length > 0 ? heading : "No pod will be cut off."], ...indented(table(rows)));
    return pods.map(nameOf);
  } catch (error) {
    warn(steerer, `which pods will be cut off is not known: ${messageOf(error)}`);
    return null;
  }
}

/** False if Auto Scaling shows the wait, but does not know its action yet. */
async function completeHooks({ cloud, complete }: Hands, { group, instance, hooks, wait }: Target): Promise<boolean> {
  const [now] = await cloud.groups.members([instance.id]);
  // An instance id addresses whichever wait is open, and a later one is not meant.
  const meant = hooks.filter(({ on }) => now && workFor(now, on) && (!wait?.work || workFor(now, on) === wait.work));
  let ended = meant.length === 0;
  for (const { name } of meant)
    ended = (await complete({ group: group.name, hook: name, instanceId: instance.id }, "CONTINUE")) || ended;
  return ended;
}

async function endHooks({ desk, clock }: Steerer, target: Target): Promise<void> {
  const giveUpAt = clock.now() + ACTION_LAG_MS;
  while (!(await desk.use((hands) => completeHooks(hands, target))) && clock.now() < giveUpAt)
    await sleep(clock, LOOK_EVERY_MS);
}

async function lookUntil({ desk, clock }: Steerer, ms: number, look: (hands: Hands) => Promise<boolean>) {
  for (const giveUpAt = clock.now() + ms; ; await sleep(clock, LOOK_EVERY_MS)) {
    if (await desk.use(look).catch(() => false)) return true;
    if (clock.now() >= giveUpAt) return false;
  }
}

/** A retained instance leaves only through a new termination, whose hook is then ended. False if that is yet to open. */
async function endRetention(steerer: Steerer, target: Target, stored: boolean): Promise<boolean> {
  const { desk } = steerer;
  const { id } = target.instance;
  await desk.terminate(id).catch(async (error: unknown) => {
    // Left there, it would skip the drain of whoever terminates the instance next.
    const withdraw = ({ leases, clock }: Hands) =>
      changeControls(leases, clock.now(), ({ orders }) => ({
        orders: orders.filter((each) => each.instanceId !== id),
      }));
    if (stored) await desk.use(withdraw).catch(() => {});
    throw error;
  });
  const stateIs = (test: (waiting: boolean, state: string) => boolean) => async (hands: Hands) => {
    const [now] = await hands.cloud.groups.members([id]);
    return !now || test(isWaiting(now), now.state);
  };
  if (
    !(await lookUntil(
      steerer,
      HOOK_OPENS_MS,
      stateIs((waiting, state) => waiting || /:Proceed$|Terminated$/.test(state)),
    ))
  )
    return false;
  if (
    !(
      stored &&
      (await lookUntil(
        steerer,
        FUNCTION_FIRST_MS,
        stateIs((waiting) => !waiting),
      ))
    )
  )
    await endHooks(steerer, target);
  return true;
}

async function endWait(steerer: Steerer, target: Target, stored: boolean): Promise<true> {
  const isOver = async (hands: Hands): Promise<boolean> => !(await hands.leases.named(target.instance.id));
  if (!(stored && target.wait?.attended && (await lookUntil(steerer, FUNCTION_FIRST_MS, isOver))))
    await endHooks(steerer, target);
  return true;
}

export async function release(steerer: Steerer, typed: string, yes: boolean): Promise<ControlAnswer> {
  const { desk } = steerer;
  const [shown, by] = await Promise.all([desk.use((hands) => findTarget(hands, typed)), desk.who()]);
  const { instance, group, title, wait } = shown;
  const who = { instanceId: instance.id, group: group.name };
  const retained = isRetained(instance);
  if (!retained && (!wait || isInterruption(wait.work ?? undefined))) {
    const reason = `${title} has nothing to release: it is ${instance.state}, with no node-drainer hook open.`;
    return { ...who, outcome: "refused", reason };
  }
  const pods = await showStakes(steerer, shown);
  if (!(await agreed(steerer, yes, "Release it?")))
    return { ...who, outcome: "declined", pods, reason: "Nothing was changed." };

  // The question may have stood for hours.
  const target = yes ? shown : await desk.use((hands) => findTarget(hands, instance.id));
  if (target.instance.state !== instance.state || !isSameWait(wait, target.wait)) {
    const reason = `That wait has ended meanwhile, and ${title} is ${target.instance.state}. Nothing was changed.`;
    return { ...who, outcome: "refused", reason };
  }
  // The cluster may be the very thing that is broken.
  const stored = await desk
    .use((hands) => placeOrder(hands, target, { kind: "release", by, retained: retained || undefined }))
    .then(
      () => true,
      (error: unknown) => {
        warn(steerer, `the function's log will not say who released it: ${messageOf(error)}`);
        return false;
      },
    );
  if (await (retained ? endRetention : endWait)(steerer, target, stored))
    return { ...who, outcome: "released", pods, reason: `Released ${title}.` };
  const pending = `${title} is terminating, and its hook has not opened yet.`;
  return stored
    ? { ...who, outcome: "released", pods, reason: `${pending} The function ends it as soon as it does.` }
    : { ...who, outcome: "failed", pods, reason: `${pending} Run this again once it has.` };
}

/** The function's first record may put the start later than the scaling activity does, but within the wait. */
const isSameWait = (before: Target["wait"], after: Target["wait"]): boolean =>
  before && after
    ? before.since === after.since || (!before.attended && after.since < (before.deadline ?? ""))
    : before === after;
