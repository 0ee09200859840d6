import { iso, MINUTE, SECOND } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { Memo } from "../../base/memo.ts";
import { count } from "../../base/text.ts";
import type { Clients } from "../../invocation.ts";
import type { Instance } from "../../model/group.ts";
import type { Hook } from "../../model/hook.ts";
import { isRetained, isWaiting, workFor } from "../../model/instance-state.ts";
import { nameOf } from "../../model/pod.ts";
import { isHookless, storedWork } from "../../model/work.ts";
import { lossesOf } from "../../policy/rules.ts";
import { changeControls } from "../../state/controls.ts";
import { outlastThrottling } from "../../triggers/throttling.ts";
import { podsStillToGo, RELEASE_GRACE_SECONDS, stopPods } from "../../worker/release.ts";
import { agreed, type Session, warn } from "../session.ts";
import { indented, styled, table } from "../text.ts";
import { type ControlAnswer, lookUntil } from "./control.ts";
import { findTarget, placeOrder, type Target } from "./target.ts";

/** The function is left this long to end the wait itself, so that its log and its Events say who asked. */
const FUNCTION_FIRST_MS = 3 * SECOND;
const NEXT_SWEEP_MS = 2 * MINUTE;
const THROTTLED_AT_MOST_MS = 20 * SECOND;
const ACTION_LAG_MS = 3 * SECOND;
/** A group's own load balancers come before the hook, and may take an hour. */
const HOOK_OPENS_MS = MINUTE;

/** Says what is at stake. Returns the pods that are deleted, or `null` if they are not known. */
async function showStakes(session: Session, target: Target): Promise<string[] | null> {
  const { out } = session;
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
    const pods = node ? await session.use((clients) => podsStillToGo(clients, node)) : [];
    const rows = pods.map((pod) => [
      styled("red", nameOf(pod)),
      [pod.owner && `${pod.owner.kind} ${pod.owner.name}`, pod.graceEndsAt && "is shutting down", ...lossesOf(pod)]
        .filter(Boolean)
        .join("; "),
    ]);
    const heading = `${count(pods.length, "pod")} will be deleted whatever a PodDisruptionBudget says, and cut off after ${RELEASE_GRACE_SECONDS}s:`;
    out.print([pods.length > 0 ? heading : "No pod will be cut off."], ...indented(table(rows)));
    return pods.map(nameOf);
  } catch (error) {
    warn(session, `which pods will be cut off is not known: ${messageOf(error)}`);
    return null;
  }
}

/** An instance id addresses whichever wait is open, and a later one is not meant. */
async function openHooks({ cloud }: Clients, { instance, hooks, wait }: Target): Promise<Hook[]> {
  const [now] = await cloud.groups.members([instance.id]);
  return hooks.filter(({ on }) => now && workFor(now, on) && (!wait?.work || workFor(now, on) === wait.work));
}

/** False if Auto Scaling shows the wait, but does not know its action yet. */
async function completeHooks(clients: Clients, target: Target): Promise<boolean> {
  const meant = await openHooks(clients, target);
  const address = { group: target.group.name, instanceId: target.instance.id };
  let ended = meant.length === 0;
  for (const { name } of meant)
    ended = (await clients.cloud.hooks.complete({ ...address, hook: name }, "CONTINUE")) || ended;
  return ended;
}

/** Another party's hook can keep the instance waiting, but an attended wait is over once its Lease is gone. */
async function isOver(clients: Clients, target: Target): Promise<boolean> {
  if (target.wait?.attended) return !(await clients.cluster.leases.named(target.instance.id));
  return (await openHooks(clients, target)).length === 0;
}

/** As the function would. Of pods that it has told already, this only waits for the end. */
async function stopPodsOf(clients: Clients, target: Target): ReturnType<typeof stopPods> {
  const { node, wait } = target;
  if (!node || storedWork(wait?.work).task === "gate") return undefined;
  // The function may end the wait at any moment, and an instance can come back from the warm pool.
  const proof = new Memo<Hook[]>(clients.clock, SECOND);
  const confirm = async (): Promise<void> => {
    if ((await proof.get("", () => openHooks(clients, target))).length === 0) throw new Error("the wait is over");
  };
  const leaving = { work: wait?.work ?? "terminate", since: wait?.since ?? iso(clients.clock.now()) };
  return stopPods(clients, node, leaving, confirm).catch(() => undefined);
}

async function endWait(session: Session, target: Target, stored: boolean): Promise<void> {
  const functionEndsIt = async (ms: number): Promise<boolean> =>
    stored && lookUntil(session, ms, (clients) => isOver(clients, target).catch(() => false));
  const attended = !target.wait || target.wait.attended;
  if (attended && (await functionEndsIt(FUNCTION_FIRST_MS))) return;
  const stopped = await session.use((clients) => stopPodsOf(clients, target));
  if (stopped?.refusal) {
    const next = stored ? ". The next sweep has two minutes to do it" : "";
    warn(session, `you may not tell the pods to stop: ${stopped.refusal}${next}`);
    if (await functionEndsIt(NEXT_SWEEP_MS)) return;
  } else if (attended && stopped?.deleted.length === 0 && (await functionEndsIt(FUNCTION_FIRST_MS))) return;
  await lookUntil(session, ACTION_LAG_MS, (clients) =>
    outlastThrottling(clients, clients.clock.now() + THROTTLED_AT_MOST_MS, () => completeHooks(clients, target)),
  );
}

/** A retained instance leaves only through a new termination. False if its hook is yet to open. */
async function endRetention(session: Session, { instance: { id } }: Target): Promise<boolean> {
  await session.terminate(id).catch(async (error: unknown) => {
    // Left there, the order would skip the drain of whoever terminates the instance next.
    const withdraw = ({ cluster, clock }: Clients) =>
      changeControls(cluster.leases, clock.now(), ({ orders }) => ({
        orders: orders.filter((each) => each.instanceId !== id),
      }));
    await session.use(withdraw).catch(() => {});
    throw error;
  });
  const hasOpened = (now: Instance): boolean => isWaiting(now) || /:Proceed$|Terminated$/.test(now.state);
  return lookUntil(session, HOOK_OPENS_MS, ({ cloud }) =>
    cloud.groups.members([id]).then(
      (members) => members.every(hasOpened),
      () => false,
    ),
  );
}

export async function release(session: Session, typed: string, yes: boolean): Promise<ControlAnswer> {
  const [shown, by] = await Promise.all([session.use((clients) => findTarget(clients, typed)), session.who()]);
  const { instance, group, title, wait } = shown;
  const who = { instanceId: instance.id, group: group.name };
  const retained = isRetained(instance);
  if (!retained && (!wait || isHookless(wait.work))) {
    const reason = `${title} has nothing to release: it is ${instance.state}, with no node-drainer hook open.`;
    return { ...who, outcome: "refused", reason };
  }
  const pods = await showStakes(session, shown);
  if (!(await agreed(session, yes, "Release it?")))
    return { ...who, outcome: "declined", pods, reason: "Nothing was changed." };

  // The question may have stood for hours.
  const target = yes ? shown : await session.use((clients) => findTarget(clients, instance.id));
  if (target.instance.state !== instance.state || !isSameWait(wait, target.wait)) {
    const reason = `That wait has ended meanwhile, and ${title} is ${target.instance.state}. Nothing was changed.`;
    return { ...who, outcome: "refused", reason };
  }
  // The cluster may be the very thing that is broken.
  const stored = await session
    .use((clients) => placeOrder(clients, target, { kind: "release", by, retained: retained || undefined }))
    .then(
      () => true,
      (error: unknown) => {
        warn(session, `the function's log will not say who released it: ${messageOf(error)}`);
        return false;
      },
    );
  if (!retained || (await endRetention(session, target))) {
    await endWait(session, target, stored);
    return { ...who, outcome: "released", pods, reason: `Released ${title}.` };
  }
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
