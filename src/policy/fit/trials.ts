import type { Layout, Place, Seeker } from "./layout.ts";

export interface Queued extends Seeker {
  /** A lower rank is placed first, in every order. */
  rank: number;
  /** Its place among the pods of its workload. */
  turn: number;
}

interface Trial {
  sortKey(pod: Queued): number;
  /** Added to a node's appeal, for the scheduler's likings that are not copied here. */
  whim(): number;
}

/** The scheduler also stops looking once it has found this many nodes. */
const ENOUGH_CHOICES = 100;
/** Up to this many pairs of a pod and a node, shuffled orders are tried as well. */
const FEW_PAIRS = 1000;
const SHUFFLES = 30;
const WHIM = 0.25;

const fussiness = ({ pod, volumes, carried, against }: Queued): number =>
  Object.keys(pod.nodeSelector).length +
  (pod.nodeAffinity?.length ?? 0) +
  (pod.hostPorts.length + volumes.length + carried.length + against.length) -
  pod.tolerations.length;

const MEASURES: Array<Trial["sortKey"]> = [
  ({ pod }) => pod.requests.cpu ?? 0,
  ({ pod }) => pod.requests.memory ?? 0,
  fussiness,
];

/** A pod of each workload in turn is the likeliest order, as a drain keeps each one's last pod back. */
const SORTED: Trial[] = [
  ({ turn }: Queued) => turn,
  ...MEASURES.flatMap((measure) => [(pod: Queued) => -measure(pod), measure]),
].map((sortKey) => ({ sortKey, whim: () => 0 }));

/** The same every time, so that the same cluster gets the same answer. */
function shuffled(): Trial[] {
  let state = 1;
  const next = (): number => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  return Array.from({ length: SHUFFLES }, () => ({ sortKey: next, whim: () => WHIM * next() }));
}

function run<Pod extends Queued>(trial: Trial, pods: readonly Pod[], places: readonly Place[], layout: Layout) {
  const queue = pods
    .map((pod) => ({ pod, key: trial.sortKey(pod) }))
    .sort((one, other) => one.pod.rank - other.pod.rank || one.key - other.key);
  const unplaced: Pod[] = [];
  let fewestChoices = Number.POSITIVE_INFINITY;
  let next = 0;
  for (const { pod } of queue) {
    let best: { place: Place; appeal: number } | undefined;
    let choices = 0;
    for (let seen = 0; seen < places.length && choices < ENOUGH_CHOICES; seen++) {
      const place = places[next++ % places.length] as Place;
      if (layout.obstacle(pod, place)) continue;
      choices++;
      const appeal = layout.appeal(pod, place) + trial.whim();
      if (!best || appeal > best.appeal) best = { place, appeal };
    }
    if (best) layout.put(pod, best.place);
    else unplaced.push(pod);
    fewestChoices = Math.min(fewestChoices, choices);
  }
  return { unplaced, fewestChoices };
}

/**
 * Replacements reach the scheduler in no fixed order, so several are tried. The best of them says who is left out.
 * If nobody is, the others say who might be.
 */
export function tryOrders<Pod extends Queued>(pods: readonly Pod[], places: readonly Place[], newLayout: () => Layout) {
  const outcomes: Pod[][] = [];
  for (const trial of pods.length * places.length <= FEW_PAIRS ? [...SORTED, ...shuffled()] : SORTED) {
    const { unplaced, fewestChoices } = run(trial, pods, places, newLayout());
    outcomes.push(unplaced);
    if (fewestChoices >= Math.min(pods.length, ENOUGH_CHOICES)) break;
  }
  const [best = []] = [...outcomes].sort((one, other) => one.length - other.length);
  return { leftOut: new Set(best), atRisk: new Set(best.length === 0 ? outcomes.flat() : []) };
}
