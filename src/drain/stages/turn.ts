import { sleep } from "../../base/clock.ts";
import type { Settings } from "../../config/settings.ts";
import { traitsOf } from "../../model/blocker.ts";
import type { Live } from "../../model/cluster.ts";
import type { LeaseView } from "../../model/lease.ts";
import { nameOf } from "../../model/pod.ts";
import { leavingSiblings } from "../../policy/crowd.ts";
import { START_MS } from "../../policy/timetable.ts";
import { changeLease, dropLease } from "../../state/leases.ts";
import { marksOf } from "../../state/marks.ts";
import { leaseNameFor } from "../../state/stored.ts";
import type { Job } from "../../worker/job.ts";
import { type Action, type Cue, type Decision, type Hold, type Stage, uidsOf } from "../stage.ts";

const SPREAD_PER_SIBLING_MS = 30;

/** A limit on drains. Its turns are the Leases `PREFIX-0`, `PREFIX-1` and so on. */
interface Limit {
  setting: string;
  limit: number;
  prefix: string;
}

interface Turns {
  live: Live<LeaseView>;
  taken: LeaseView[];
}

/** The group's comes first, so that a drain which waits for its own group takes no turn from the others. */
function limitsOn({ maxGroupDrains, maxConcurrentDrains }: Settings, group = ""): Limit[] {
  const limits = [
    { setting: "the group's max-concurrent-drains", limit: maxGroupDrains, prefix: leaseNameFor("turn", group) },
    { setting: "MAX_CONCURRENT_DRAINS", limit: maxConcurrentDrains, prefix: "turn" },
  ];
  return limits.filter((each): each is Limit => !!each.limit);
}

const under = ({ prefix }: Limit, leases: readonly LeaseView[]): LeaseView[] =>
  leases.filter(({ kind, name }) => kind === "turn" && name.replace(/-\d+$/, "") === prefix);

/** In reverse, so that nobody is left with the cluster's turn and without the group's. */
export async function giveUpTurns({ cluster, settings, group, instanceId }: Job): Promise<void> {
  const limits = limitsOn(settings, group.name).reverse();
  const all = limits.length > 0 ? await cluster.leases.all() : [];
  for (const lease of limits.flatMap((limit) => under(limit, all)))
    await dropLease(cluster.leases, lease.name, ({ holder }) => holder === instanceId, lease);
}

const take = (limit: Limit, live: Live<LeaseView>, meanwhile: Hold): Action => ({
  what: "its turn",
  key: limit.prefix,
  meanwhile,
  async run(job) {
    const { cluster, clock, random, instanceId } = job;
    // All who wait see a turn come free at the same moment; spread out, most see it taken before they ask.
    await sleep(clock, Math.floor(random() * leavingSiblings(job).length * SPREAD_PER_SIBLING_MS));
    const taken = under(limit, await live.read());
    const names = Array.from({ length: limit.limit }, (_, at) => `${limit.prefix}-${at}`);
    const name = names.find((each) => taken.every((lease) => lease.name !== each));
    if (!name || taken.length >= limit.limit || taken.some(({ holder }) => holder === instanceId)) return;
    const mine = { kind: "turn", holder: instanceId, renewedAt: clock.now() } as const;
    await changeLease(cluster.leases, name, (seen) => (seen ? undefined : mine)).finally(() => live.reload());
  },
});

/** An idle drain gives up its turn, and asks for another when it has a pod to evict. */
function whileIdle({ waitingFor, toEvict }: Cue, live: Live<LeaseView>): Decision {
  const giveUp: Action = {
    what: "giving up its turn",
    key: String(toEvict.length),
    run: (job) => giveUpTurns(job).finally(() => live.reload()),
  };
  const moving = waitingFor.some((blocker) => traitsOf(blocker).pod === "leaving" || blocker.kind === "pre-drain");
  if (moving || waitingFor.length === 0) return {};
  if (waitingFor.every(({ kind }) => kind === "work" || kind === "tier")) return { actions: [giveUp] };
  // A budget that waits for a moved pod to start is the drain at work.
  return { holds: [{ blocker: { kind: "idle" }, on: [], atMost: START_MS, left: toEvict.length, onExpiry: giveUp }] };
}

/**
 * A turn under the group's limit and one under MAX_CONCURRENT_DRAINS. Each is a Lease that belongs to an instance,
 * not to an invocation, so a drain keeps it through crashes and hand-overs.
 */
export const turn: Stage<Turns> = {
  async read({ settings, group, terms, reads, cluster, optional }) {
    if (terms.urgent || limitsOn(settings, group?.name).length === 0) return undefined;
    const live = reads.open("turns", (scope) => cluster.leases.followKind("turn", scope));
    const taken = await optional("The turns", live.read(), { firm: group?.retainsOnAbandon });
    return taken && { live, taken };
  },

  decide(cue, { live, taken }) {
    const { settings, group, node, toEvict, imminent, next, waitingFor } = cue;
    const lacking = limitsOn(settings, group?.name).find((limit) =>
      under(limit, taken).every(({ holder }) => holder !== node.instanceId),
    );
    const waiting = new Set(
      waitingFor.flatMap(({ kind, subject, pod }) => (kind === "turn" || subject === "its turn" ? pod : [])),
    );
    const begun = marksOf(node).leaving?.begun;
    if (!lacking) return imminent.length === 0 && begun && toEvict.length > 0 ? whileIdle(cue, live) : {};
    const full = under(lacking, taken).length >= lacking.limit;
    // Or the pace would claim pods that cannot go, and the drain that has the turn would wait for them.
    const pods = toEvict.filter((pod) => (full ? next : imminent).includes(pod) || waiting.has(nameOf(pod)));
    if (begun && pods.length === 0) return {};

    const blocker = { kind: "turn", limit: lacking.limit, setting: lacking.setting } as const;
    const hold: Hold = { blocker, on: begun ? uidsOf(pods) : "service", firm: group?.retainsOnAbandon };
    return full ? { holds: [hold] } : { actions: [take(lacking, live, hold)] };
  },
};

/** For a drain that something else keeps in service. It takes no turn yet, but a pod that needs one still waits. */
export const turnIfFirm: Stage<Turns> = {
  read: async (cue) => (cue.group?.retainsOnAbandon ? turn.read(cue) : undefined),
  decide: (cue, turns) => ({ holds: turn.decide(cue, turns).holds?.filter(({ firm }) => firm) }),
};
