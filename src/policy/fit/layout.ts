import { getOrAdd } from "../../base/collections.ts";
import type { Applicant, Host, HostPort, NodeSelector } from "../../model/scheduling.ts";
import { addTo, type Bond, emptyLoad, type Feud, type Load, type Whereabouts } from "./census.ts";
import { hasLabels, labelOf, selectsNode } from "./selectors.ts";

/** A node that stays, with what is on it now. */
export interface Place {
  host: Host;
  load: Load;
}

/** A pod in search of a node, with all that ties it to other pods and to volumes. */
export interface Seeker {
  pod: Applicant;
  volumes: readonly NodeSelector[];
  carried: Feud[];
  against: Feud[];
  bond: Bond;
}

const tolerates = ({ tolerations }: Applicant, taint: Host["taints"][number]): boolean =>
  tolerations.some(
    ({ key, operator, value, effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === "Exists" || (value ?? "") === (taint.value ?? "")),
  );

const clash = (one: HostPort, other: HostPort): boolean =>
  one.port === other.port && (!one.address || !other.address || one.address === other.address);

/** What stands against the node whichever pods are on it. */
function mismatch({ pod, volumes }: Seeker, host: Host): string | undefined {
  const taint = host.taints.find((each) => each.effect !== "PreferNoSchedule" && !tolerates(pod, each));
  if (taint) return `taint ${taint.key}`;
  if (!hasLabels(host.labels, pod.nodeSelector)) return "its node selector";
  if (pod.nodeAffinity && !selectsNode(pod.nodeAffinity, host)) return "its node affinity";
  return volumes.every((reach) => selectsNode(reach, host)) ? undefined : "its volume's zone or node";
}

function shortage({ requests, hostPorts }: Applicant, { allocatable }: Host, load: Load): string | undefined {
  for (const name in requests) {
    const wanted = requests[name] ?? 0;
    if (wanted > 0 && wanted > (allocatable[name] ?? 0) - (load.requests[name] ?? 0)) {
      return name === "pods" ? "too many pods" : `too little ${name}`;
    }
  }
  const taken = hostPorts.find((wanted) => load.hostPorts.some((held) => clash(wanted, held)));
  return taken && `host port ${taken.port} in use`;
}

/** The nodes that stay, as pods are put on them one by one. The census is left as it is. */
export class Layout {
  private readonly gone: ReadonlySet<string>;
  private readonly spend: () => void;
  private readonly loads = new Map<Place, Load>();
  private readonly entered = new Map<Whereabouts, Set<string>>();

  /** `spend` is called for each comparison of a pod with a node. */
  constructor(gone: ReadonlySet<string>, spend: () => void) {
    this.gone = gone;
    this.spend = spend;
  }

  /** Why the scheduler would pass over the node. With `preempting`, pods of lower priority are thought away. */
  obstacle(seeker: Seeker, place: Place, preempting?: Load): string | undefined {
    this.spend();
    const { pod, carried, against, bond } = seeker;
    const { host } = place;
    const plain = mismatch(seeker, host) ?? shortage(pod, host, preempting ?? this.loadOn(place));
    if (plain) return plain;
    const lowest = preempting ? pod.priority : Number.NEGATIVE_INFINITY;
    const near = (whereabouts: Whereabouts, key: string) => this.holds(whereabouts, labelOf(host.labels, key), lowest);
    if (carried.some(({ term, covered }) => near(covered, term.topologyKey))) return "its anti-affinity";
    if (against.some(({ term, carriers }) => near(carriers, term.topologyKey))) return "another pod's anti-affinity";
    return bond.every(({ term, partners }) => near(partners, term.topologyKey)) ? undefined : "its pod affinity";
  }

  /** The scheduler's two strongest likings: no `PreferNoSchedule` taint, and much left free. */
  appeal({ pod }: Seeker, place: Place): number {
    const { allocatable, taints } = place.host;
    const { requests } = this.loadOn(place);
    const free = (name: string) => 1 - ((requests[name] ?? 0) + (pod.requests[name] ?? 0)) / (allocatable[name] || 1);
    const shunned = taints.some((taint) => !tolerates(pod, taint));
    return (free("cpu") + free("memory")) / 2 + free("pods") / 100 - (shunned ? 3 : 0);
  }

  put({ pod, carried, against }: Seeker, place: Place): void {
    const load = emptyLoad();
    addTo(load, this.loadOn(place));
    addTo(load, pod);
    this.loads.set(place, load);
    const enter = (whereabouts: Whereabouts, key: string): void => {
      const domain = labelOf(place.host.labels, key);
      if (domain !== undefined) getOrAdd(this.entered, whereabouts, () => new Set<string>()).add(domain);
    };
    for (const { term, carriers } of carried) enter(carriers, term.topologyKey);
    for (const { term, covered } of against) enter(covered, term.topologyKey);
  }

  private loadOn(place: Place): Load {
    return this.loads.get(place) ?? place.load;
  }

  private holds(whereabouts: Whereabouts, domain: string | undefined, lowest: number): boolean {
    if (domain === undefined) return false;
    if (this.entered.get(whereabouts)?.has(domain)) return true;
    for (const [node, priority] of whereabouts.get(domain) ?? []) {
      if (priority >= lowest && !this.gone.has(node)) return true;
    }
    return false;
  }
}
