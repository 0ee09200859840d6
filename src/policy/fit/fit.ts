import { count, firstFew } from "../../base/text.ts";
import type { Applicant, NodeSelector } from "../../model/scheduling.ts";
import { type Census, type Feud, TooLarge } from "./census.ts";
import { Layout, type Place, type Seeker } from "./layout.ts";
import { placesIn, successorOf } from "./places.ts";
import { covers, needsNamespaceLabels } from "./selectors.ts";
import { type Queued, tryOrders } from "./trials.ts";

export type Fit = { fits: true; reason: null } | { fits: false | null; reason: string };

/** A pod that has to leave its node. */
export interface Mover {
  pod: Applicant;
  volumes: readonly NodeSelector[];
  /** Why `volumes` is not all there is to know, if it is not. */
  volumesUnknown?: string;
  /** Its node is leaving already, so it takes its room before the others. */
  first?: boolean;
  /** It may need no room at all, so it takes none from a pod that does. */
  last?: boolean;
}

/** Nodes that go together. */
export interface Departure {
  gone: ReadonlySet<string>;
  movers: readonly Mover[];
  /** Those of the nodes that a new one like them stands in for. */
  replaced?: readonly string[];
}

type Moving = Mover & Queued;

interface Scene {
  census: Census;
  places: readonly Place[];
  /** With no pod moved yet. */
  untouched: Layout;
  movers: readonly Moving[];
}

const MAX_COMPARISONS = 30_000_000;
const TEMPLATED = ["ReplicaSet", "StatefulSet", "Job", "ReplicationController"];

const rankOf = ({ first, last }: Mover): number => (last ? 2 : first ? 0 : 1);
const no = (reason: string): Fit => ({ fits: false, reason });
const unsure = (reason: string): Fit => ({ fits: null, reason });

/** What a node that seems right does not settle. */
function doubtAbout({ pod, volumesUnknown }: Moving): string | undefined {
  if (volumesUnknown) return volumesUnknown;
  if (pod.mustSpread) return "its topology spread constraint (DoNotSchedule) is not judged";
  if (pod.claimsDevices) return "its resource claims are not judged";
  return pod.affinity.some(needsNamespaceLabels) ? "its pod affinity selects namespaces by their labels" : undefined;
}

/** The answer for a pod that the default scheduler does not place. */
function placedOtherwise({ namesItsNode, owner, scheduler }: Applicant): Fit | undefined {
  if (!namesItsNode || !owner) return scheduler ? unsure(`scheduler ${scheduler} places it`) : undefined;
  return TEMPLATED.includes(owner.kind)
    ? no("its template names this node")
    : unsure(`${owner.kind} ${owner.name} chooses its node`);
}

/** What keeps the pod from every node before any other pod has moved, if something does. */
function whyNowhere(mover: Moving, { places, untouched }: Scene): string | undefined {
  const tally = new Map<string, number>();
  for (const place of places) {
    const obstacle = untouched.obstacle(mover, place);
    if (!obstacle) return undefined;
    tally.set(obstacle, (tally.get(obstacle) ?? 0) + 1);
  }
  const commonest = [...tally].sort(([, one], [, other]) => other - one);
  const reasons = commonest.map(([obstacle, nodes]) => `${obstacle} (${count(nodes, "node")})`);
  return firstFew(reasons, 3) || "no Ready node stays";
}

/** Why a pod that found no node might get one all the same. */
function hopeFor(mover: Moving, { census, places, untouched, movers }: Scene): Fit | undefined {
  const { pod, carried, against } = mover;
  const freedBy = (changes: Partial<Seeker>): boolean => {
    const freed = { ...mover, ...changes };
    return places.some((place) => !untouched.obstacle(freed, place));
  };
  const isPartner = (other: Moving): boolean => pod.affinity.every((term) => covers(term, other.pod));
  if (pod.affinity.length > 0 && movers.some(isPartner) && freedBy({ bond: [] })) {
    return unsure("it must be near a pod that moves too");
  }
  const isCertain = ({ term }: Feud): boolean => !needsNamespaceLabels(term);
  const certain = { carried: carried.filter(isCertain), against: against.filter(isCertain) };
  if (![...carried, ...against].every(isCertain) && freedBy(certain)) {
    return unsure("an anti-affinity selects namespaces by their labels");
  }
  const byPreempting = (place: Place): boolean =>
    census.hasBelow(place.host.name, pod.priority) &&
    !untouched.obstacle(mover, place, census.loadOn(place.host.name, pod.priority));
  return pod.mayPreempt && places.some(byPreempting)
    ? unsure("it has room only by preempting pods of lower priority")
    : undefined;
}

/** Says whether pods have room, by doing as the default scheduler would. */
export class Fitting {
  private readonly census: Census;
  private readonly places: Place[];
  private comparisons = 0;

  /** The census must be complete, and have been made for the pods that will be judged. */
  constructor(census: Census) {
    this.census = census;
    this.places = placesIn(census);
  }

  judge({ gone, replaced = [], ...departure }: Departure): Map<Applicant, Fit> {
    const { census } = this;
    const places = [
      ...replaced.flatMap((name) => census.hosts.get(name) ?? []).map((host) => successorOf(census, host)),
      ...this.places.filter(({ host }) => !gone.has(host.name)),
    ];
    const newLayout = () => new Layout(gone, this.spend);
    const scene = { census, places, untouched: newLayout(), movers: this.queue(departure.movers) };

    const fits = new Map<Applicant, Fit>();
    const refuse = (mover: Moving, reason?: string) => (reason ? (hopeFor(mover, scene) ?? no(reason)) : undefined);
    const hopeful = scene.movers.filter((mover) => {
      const settled = placedOtherwise(mover.pod) ?? refuse(mover, whyNowhere(mover, scene));
      if (settled) fits.set(mover.pod, settled);
      return !settled;
    });
    const { leftOut, atRisk } = tryOrders(hopeful, places, newLayout);
    for (const mover of hopeful) {
      const crowded = leftOut.has(mover) ? "other pods that must move take the room" : undefined;
      const doubt = atRisk.has(mover) ? "it has room only if other pods do not take it first" : doubtAbout(mover);
      fits.set(mover.pod, refuse(mover, crowded) ?? (doubt ? unsure(doubt) : { fits: true, reason: null }));
    }
    return fits;
  }

  private queue(movers: readonly Mover[]): Moving[] {
    const turns = new Map<string, number>();
    return movers.map((mover) => {
      const { pod } = mover;
      const family = `${pod.namespace}/${pod.owner?.kind}/${pod.owner?.name}`;
      const turn = (turns.get(family) ?? 0) + 1;
      turns.set(family, turn);
      return { ...mover, ...this.census.feudsOf(pod), bond: this.census.bondOf(pod), turn, rank: rankOf(mover) };
    });
  }

  private readonly spend = (): void => {
    if (++this.comparisons <= MAX_COMPARISONS) return;
    throw new TooLarge(`it takes over ${MAX_COMPARISONS} comparisons of a pod with a node`);
  };
}
