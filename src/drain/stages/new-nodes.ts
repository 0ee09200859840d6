import { SECOND } from "../../base/clock.ts";
import type { Group } from "../../model/group.ts";
import { isAboutToLaunch, stateOf } from "../../model/instance-state.ts";
import { leavingSiblings } from "../../policy/crowd.ts";
import { whyUnusable } from "../../policy/readiness.ts";
import { latestExit } from "../../policy/timetable.ts";
import { interruptionOf, marksOf } from "../../state/marks.ts";
import { NodeTracker } from "../../worker/node-tracker.ts";
import type { Cue, Hold, Stage } from "../stage.ts";

/** Auto Scaling terminates first, and launches the replacement on a later pass, some 30 s on. */
const LAUNCH_FOLLOWS_MS = 60 * SECOND;
const LOOK_EVERY_MS = 5 * SECOND;
const RECHECK_MS = 30 * SECOND;

interface Launches {
  /** The group is short of instances. */
  expected: boolean;
  /** One whose node cannot run pods yet. */
  starting?: string;
}

/** The group as it was when it had launched what it lacked. */
function groupOnceLaunched({ reads, cloud, node, now, terms }: Cue, group: Group): Promise<Group> {
  // Each of the group's drains looks, and together they must not be throttled.
  const siblings = leavingSiblings({ group, instanceId: node.instanceId ?? "" }).length;
  return reads.polled(
    `group ${group.name}`,
    Math.max(Math.min(LOOK_EVERY_MS, now - terms.since), SECOND, (siblings * SECOND) / 4),
    async (known) => {
      if (!known || !isAboutToLaunch(known) || now > terms.since + 2 * LAUNCH_FOLLOWS_MS) return known ?? group;
      return (await cloud.groups.named(group.name).catch(() => undefined)) ?? known;
    },
  );
}

/** A launch can be abandoned, or the instance sent back to the warm pool. Not knowing changes nothing. */
async function stillCounts({ reads, cloud }: Cue, instanceId: string): Promise<boolean> {
  const members = await reads.ifAtHand(`member ${instanceId}`, RECHECK_MS, () => cloud.groups.members([instanceId]));
  return members?.some((member) => stateOf(member).counts) ?? true;
}

async function isStarting(cue: Cue, instanceId: string): Promise<boolean> {
  const tracker = cue.reads.open(`launch ${instanceId}`, (scope) => new NodeTracker(cue, instanceId, scope));
  const state = (await tracker.readMachine())?.state;
  if (state === "shutting-down" || state === "terminated") return false;
  // EC2 may not know of a new instance at first.
  if (state === "unknown" && cue.now > cue.terms.since + LAUNCH_FOLLOWS_MS) return false;
  if (cue.now > cue.terms.since + RECHECK_MS && !(await stillCounts(cue, instanceId))) return false;
  const node = await tracker.find(cue.now - cue.terms.since > 30 * SECOND);
  if (node && interruptionOf(node, cue.now) !== undefined) return false;
  return !node || whyUnusable(node) !== undefined || marksOf(node).leaving !== undefined;
}

async function readLaunches(cue: Cue, known: Group): Promise<Launches> {
  const group = isAboutToLaunch(known) ? await groupOnceLaunched(cue, known) : known;
  const ready = cue.reads.open("launches that are over", () => new Set([cue.node.instanceId]));
  // One at a time: all must be Ready, so the order does not matter.
  for (const { id } of group.instances.filter((each) => stateOf(each).launching && !ready.has(each.id))) {
    if (await isStarting(cue, id)) return { expected: isAboutToLaunch(group), starting: id };
    ready.add(id);
  }
  return { expected: isAboutToLaunch(group) };
}

/** The instances that the group was launching, or about to, when the drain began: evicted pods should find them Ready. */
export const newNodes: Stage<Launches> = {
  async read(cue) {
    const { group, node, toEvict, terms, now, slotOf, settings } = cue;
    // A node that has had to leave service for lack of time still keeps its pods for them.
    const goesOn =
      cue.waitingFor.some(({ kind }) => kind === "launch" || kind === "replacement") ||
      (now >= latestExit(terms) && now < terms.since + settings.readyTimeout);
    const waiting = (goesOn || !marksOf(node).leaving?.begun) && toEvict.some((pod) => now < slotOf(pod).startAt);
    if (!group || !waiting || terms.kubeletDead || terms.urgent) return undefined;
    return cue.optional("The group's new nodes", readLaunches(cue, group));
  },

  decide({ settings, now }, { expected, starting }) {
    const holds: Hold[] = [];
    if (expected) holds.push({ blocker: { kind: "launch" }, on: "service", atMost: LAUNCH_FOLLOWS_MS, fixed: true });
    // By then the launch gate has given up on them.
    if (starting)
      holds.push({ blocker: { kind: "replacement", starting }, on: "service", atMost: settings.readyTimeout });
    return { holds, wakeAt: starting ? now + RECHECK_MS : undefined };
  },
};
