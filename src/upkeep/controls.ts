import { HOUR, iso, MINUTE } from "../base/clock.ts";
import { count } from "../base/text.ts";
import { formatDuration } from "../config/duration.ts";
import type { Group } from "../model/group.ts";
import { isWaiting, stateOf } from "../model/instance-state.ts";
import type { LeaseView } from "../model/lease.ts";
import {
  CONTROLS_LEASE,
  controlsIn,
  covers,
  type Order,
  type Pause,
  pausedWhat,
  writeControls,
} from "../state/controls.ts";
import { workRecordOf } from "../state/work-record.ts";
import type { Runtime } from "../worker/runtime.ts";

const FORGOTTEN_AFTER_MS = 30 * MINUTE;
const REMIND_EVERY_MS = 4 * HOUR;
/** Auto Scaling may take this long to show the wait that an order is for. */
const ORDER_LEAD_MS = MINUTE;
const LONGEST_HOOK_MS = 48 * HOUR;

interface Survey {
  /** Read before the groups; a record that has changed since is left alone. */
  leases: LeaseView[];
  groups: Group[];
}

const waitingUnder = (pause: Pause, groups: Group[]): string[] =>
  groups.flatMap(({ name, instances }) => (covers(pause, name) ? instances.filter(isWaiting).map(({ id }) => id) : []));

function stillCounts(pause: Pause, { leases, groups }: Survey, now: number): boolean {
  if (!pause.until) return true;
  const until = Date.parse(pause.until);
  const isOlder = (id: string): boolean => {
    const lease = leases.find(({ name }) => name === id);
    return !(Date.parse((lease && workRecordOf(lease)?.began) ?? "") > until);
  };
  return now < until + LONGEST_HOOK_MS && waitingUnder(pause, groups).some(isOlder);
}

function stillStands({ instanceId, at }: Order, { groups }: Survey, now: number): boolean {
  const instance = groups.flatMap(({ instances }) => instances).find(({ id }) => id === instanceId);
  if (!instance) return false;
  return isWaiting(instance) || stateOf(instance).shown === "terminating" || now < Date.parse(at) + ORDER_LEAD_MS;
}

const isForgotten = ({ at, until, remindedAt }: Pause, now: number): boolean =>
  !until && now >= (remindedAt ? Date.parse(remindedAt) + REMIND_EVERY_MS : Date.parse(at) + FORGOTTEN_AFTER_MS);

/** Drops the controls whose waits are over, and reminds of a pause that is left on. */
export async function tendControls(rt: Runtime, survey: Survey): Promise<void> {
  const seen = survey.leases.find(({ name }) => name === CONTROLS_LEASE);
  if (!seen) return;
  const now = rt.clock.now();
  const before = controlsIn([seen]);
  const forgotten = before.pauses.filter((pause) => isForgotten(pause, now));
  const after = {
    ...before,
    pauses: before.pauses
      .filter((pause) => stillCounts(pause, survey, now))
      .map((pause) => (forgotten.includes(pause) ? { ...pause, remindedAt: iso(now) } : pause)),
    orders: before.orders.filter((order) => stillStands(order, survey, now)),
  };
  // Recorded first: of two sweeps, only one sends the notice.
  if (JSON.stringify(after) === JSON.stringify(before) || !(await writeControls(rt.cluster.leases, after, seen, now)))
    return;
  for (const pause of forgotten) {
    const held = count(waitingUnder(pause, survey.groups).length, "instance");
    const text =
      `${pause.by} paused ${pausedWhat(pause)} ${formatDuration(now - Date.parse(pause.at))} ago, at ${pause.at}. ` +
      `Waiting: ${held}.`;
    const next = pause.group ? ["resume", pause.group] : ["resume"];
    rt.log.warn(`Still paused: ${text} To go on: node-drainer ${next.join(" ")}`, { group: pause.group });
    rt.notify("Drains are still paused", text, { group: pause.group, next });
  }
}
