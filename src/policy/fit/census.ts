import { getOrAdd, unique } from "../../base/collections.ts";
import type { Applicant, Host, HostPort, PodTerm, Resources, Tenant } from "../../model/scheduling.ts";
import { covers, labelOf } from "./selectors.ts";

/** The cluster is past a stated limit. The message says which. */
export class TooLarge extends Error {}

const MAX_SIGHTINGS = 300_000;

/** What some pods take up on one node. */
export interface Load {
  requests: Resources;
  hostPorts: HostPort[];
}

/** Where some pods are: by the value of a topology key, each node and the highest priority among them there. */
export type Whereabouts = Map<string, Map<string, number>>;

/** An anti-affinity term keeps the pods that carry it and the pods that it covers apart, whichever came first. */
export interface Feud {
  term: PodTerm;
  carriers: Whereabouts;
  covered: Whereabouts;
}

/** A required affinity: for each of a pod's terms, where the pods are that meet them all. */
export type Bond = Array<{ term: PodTerm; partners: Whereabouts }>;

export function addTo(load: Load, { requests, hostPorts }: Load): void {
  for (const name in requests) load.requests[name] = (load.requests[name] ?? 0) + (requests[name] ?? 0);
  load.hostPorts.push(...hostPorts);
}

export const emptyLoad = (): Load => ({ requests: {}, hostPorts: [] });

const ANY_LABELS = "";

const keysOfPod = ({ labels }: Tenant): string[] => [
  ANY_LABELS,
  ...Object.keys(labels).map((key) => `${key}=${labels[key]}`),
];

/**
 * As much of a cluster's pods as bears on where some applicants can go. Each pod is counted and forgotten, so its size
 * goes by the nodes and the applicants, not by the pods.
 */
export class Census {
  readonly hosts: ReadonlyMap<string, Host>;
  /** By node, and then by priority. */
  private readonly loads = new Map<string, Map<number, Load>>();
  private readonly daemons = new Map<string, Load>();
  private readonly applicantsByLabel = new Map<string, Applicant[]>();
  /** By term. `null` for one that covers no applicant. */
  private readonly feuds = new Map<string, Feud | null>();
  private readonly bonds = new Map<string, Bond>();
  private readonly feudsAgainst = new Map<Applicant, Feud[]>();
  /** Those who look out for pods, by a label that such a pod has. */
  private readonly lookouts = new Map<string, Array<(tenant: Tenant) => void>>();
  private sightings = 0;

  constructor(hosts: readonly Host[], applicants: readonly Applicant[]) {
    this.hosts = new Map(hosts.map((host) => [host.name, host]));
    for (const applicant of applicants) {
      for (const key of keysOfPod(applicant)) getOrAdd(this.applicantsByLabel, key, () => []).push(applicant);
    }
    for (const { antiAffinity, affinity } of applicants) {
      for (const term of antiAffinity) {
        getOrAdd(this.feuds, JSON.stringify(term), () => {
          const feud = this.newFeud(term);
          this.lookOut([term], term, feud.covered);
          return feud;
        });
      }
      getOrAdd(this.bonds, JSON.stringify(affinity), () =>
        affinity.map((term) => ({ term, partners: this.lookOut(affinity, term, new Map()) })),
      );
    }
  }

  count(tenant: Tenant): void {
    const { node, priority, owner, antiAffinity } = tenant;
    const byPriority = getOrAdd(this.loads, node, () => new Map<number, Load>());
    addTo(getOrAdd(byPriority, priority, emptyLoad), tenant);
    if (owner?.kind === "DaemonSet" || owner?.kind === "Node") addTo(getOrAdd(this.daemons, node, emptyLoad), tenant);
    for (const term of antiAffinity) {
      const feud = getOrAdd(this.feuds, JSON.stringify(term), () =>
        this.coveredBy(term).length > 0 ? this.newFeud(term) : null,
      );
      if (feud) this.note(feud.carriers, term, tenant);
    }
    if (this.lookouts.size === 0) return;
    for (const key of keysOfPod(tenant)) {
      for (const lookout of this.lookouts.get(key) ?? []) lookout(tenant);
    }
  }

  /** What the pods of this priority or above take up on a node. */
  loadOn(node: string, lowest = Number.NEGATIVE_INFINITY): Load {
    const total = emptyLoad();
    for (const [priority, load] of this.loads.get(node) ?? []) if (priority >= lowest) addTo(total, load);
    return total;
  }

  hasBelow(node: string, priority: number): boolean {
    for (const other of this.loads.get(node)?.keys() ?? []) if (other < priority) return true;
    return false;
  }

  /** What a new node like this one would start with. */
  daemonsOn(node: string): Load {
    return this.daemons.get(node) ?? emptyLoad();
  }

  feudsOf(applicant: Applicant): { carried: Feud[]; against: Feud[] } {
    const carried = unique(applicant.antiAffinity.flatMap((term) => this.feuds.get(JSON.stringify(term)) ?? []));
    return { carried, against: this.feudsAgainst.get(applicant) ?? [] };
  }

  bondOf({ affinity }: Applicant): Bond {
    return this.bonds.get(JSON.stringify(affinity)) ?? [];
  }

  /** Labels of which a pod must have one to be covered: the rarest such. */
  private keysOf({ selector }: PodTerm): string[] {
    const labels = Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => [`${key}=${value}`]);
    const lists = (selector?.matchExpressions ?? [])
      .filter(({ operator }) => operator === "In")
      .map(({ key, values = [] }) => values.map((value) => `${key}=${value}`));
    const spread = (keys: string[]) =>
      keys.reduce((sum, key) => sum + (this.applicantsByLabel.get(key)?.length ?? 0), 0);
    return [...labels, ...lists].sort((one, other) => spread(one) - spread(other))[0] ?? [ANY_LABELS];
  }

  private coveredBy(term: PodTerm): Applicant[] {
    return this.keysOf(term).flatMap(
      (key) => this.applicantsByLabel.get(key)?.filter((each) => covers(term, each)) ?? [],
    );
  }

  private newFeud(term: PodTerm): Feud {
    const feud: Feud = { term, carriers: new Map(), covered: new Map() };
    for (const applicant of this.coveredBy(term)) {
      this.spend();
      getOrAdd(this.feudsAgainst, applicant, () => []).push(feud);
    }
    return feud;
  }

  private lookOut(terms: readonly PodTerm[], term: PodTerm, found: Whereabouts): Whereabouts {
    const lookout = (tenant: Tenant): void => {
      if (terms.every((each) => covers(each, tenant))) this.note(found, term, tenant);
    };
    for (const key of this.keysOf(term)) getOrAdd(this.lookouts, key, () => []).push(lookout);
    return found;
  }

  private note(whereabouts: Whereabouts, { topologyKey }: PodTerm, { node, priority }: Tenant): void {
    const host = this.hosts.get(node);
    const domain = host && labelOf(host.labels, topologyKey);
    if (!host || domain === undefined) return;
    const nodes = getOrAdd(whereabouts, domain, () => new Map<string, number>());
    if (!nodes.has(node)) this.spend();
    nodes.set(host.name, Math.max(priority, nodes.get(node) ?? priority));
  }

  private spend(): void {
    if (++this.sightings > MAX_SIGHTINGS) throw new TooLarge(`affinity terms select over ${MAX_SIGHTINGS} pods in all`);
  }
}
