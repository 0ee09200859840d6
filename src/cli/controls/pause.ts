import { iso, toTheSecond } from "../../base/clock.ts";
import { count } from "../../base/text.ts";
import { findGroup, isNotFound } from "../../inspect/not-found.ts";
import { describePause } from "../../inspect/pauses.ts";
import { changeControls, controlsIn, covers, type Pause, pausedWhat } from "../../state/controls.ts";
import { unknownName } from "../exit.ts";
import { instanceIdIn, nodeNameIn } from "../names.ts";
import { type ControlAnswer, type Hands, type Steerer, untilHeard, warn } from "./desk.ts";

const isOn = ({ until }: Pause): boolean => !until;

async function assertGroup(hands: Hands, typed: string): Promise<void> {
  const named = await findGroup(hands, typed);
  if (!isNotFound(named)) return;
  const isNode = instanceIdIn(typed) || /^ip-\d/.test(nodeNameIn(typed));
  const hint = isNode ? ". A pause holds a whole group; extend gives one node more time" : "";
  throw unknownName({ ...named, reason: named.reason + hint });
}

export async function pause(steerer: Steerer, group: string | undefined): Promise<ControlAnswer> {
  const { desk } = steerer;
  const isSame = (each: Pause): boolean => isOn(each) && each.group === group;
  const [by, asked] = [desk.who(), { group }];
  const before = await desk.use(async (hands) => {
    const { leases, clock, settings } = hands;
    if (group !== undefined) await assertGroup(hands, group);
    if (settings.dryRun) warn(steerer, "DRY_RUN is on, so the function lets each new termination go, paused or not.");
    const placed = { group, by: await by, at: iso(clock.now()) };
    return changeControls(leases, clock.now(), ({ pauses }) =>
      pauses.some(isSame) ? undefined : { pauses: [...pauses, placed] },
    );
  });
  const earlier = before.pauses.find(isSame);
  if (earlier) return { outcome: "unchanged", group, reason: `Nothing to do: ${describePause(earlier)}.` };

  const waits = await untilHeard(steerer, (_, record) => covers(asked, record.group) && !record.paused);
  const held = [...waits.values()].filter((record) => covers(asked, record.group));
  const [deadline] = held.map((record) => record.deadline).sort();
  const holding = deadline
    ? ` ${count(held.length, "instance")} on hold; the first hook's own limit is ${toTheSecond(deadline)}.`
    : "";
  return { outcome: "paused", group, deadline, reason: `Paused ${pausedWhat(asked)} until you resume.${holding}` };
}

/** Without a group it lifts every pause. */
export async function resume(steerer: Steerer, group: string | undefined): Promise<ControlAnswer> {
  const isMeant = (each: Pause): boolean => isOn(each) && (group === undefined || each.group === group);
  const before = await steerer.desk.use(async (hands) => {
    const { leases, clock } = hands;
    // A group that has been deleted can still be named.
    if (group !== undefined && !controlsIn(await leases.all()).pauses.some(isMeant)) await assertGroup(hands, group);
    const until = iso(clock.now());
    return changeControls(leases, clock.now(), ({ pauses }) =>
      pauses.some(isMeant) ? { pauses: pauses.map((each) => (isMeant(each) ? { ...each, until } : each)) } : undefined,
    );
  });
  const lifted = before.pauses.filter(isMeant);
  const wider = before.pauses.find((each) => isOn(each) && !isMeant(each) && each.group === undefined);
  if (wider) {
    const own = lifted.length > 0 ? "Its own pause is lifted, but group" : "Group";
    const reason = `${own} ${group} stays paused with ${describePause(wider)}. Resume without a group to lift that.`;
    return { outcome: "refused", group, reason };
  }
  if (lifted.length === 0)
    return { outcome: "unchanged", group, reason: `${group ? `Group ${group} is not` : "Nothing is"} paused.` };
  await untilHeard(steerer, (_, record) => covers({ group }, record.group) && !!record.paused);
  return { outcome: "resumed", group, reason: `Resumed ${lifted.map(describePause).join("; ")}.` };
}
