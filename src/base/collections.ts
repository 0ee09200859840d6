import pMap from "p-map";

export function chunks<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

export const unique = <T>(items: Iterable<T>): T[] => [...new Set(items)];

export function getOrAdd<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  if (!map.has(key)) map.set(key, make());
  return map.get(key) as V;
}

/** Like `Promise.all` over `items`, with at most `concurrency` under way. None is started after one has failed. */
export const mapLimited = <T, R>(items: readonly T[], concurrency: number, work: (item: T) => Promise<R>) =>
  pMap(items, work, { concurrency });
