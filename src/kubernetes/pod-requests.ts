import type { V1Container, V1Pod } from "@kubernetes/client-node";
import type { Resources } from "../model/scheduling.ts";
import type { Wire } from "./client.ts";

const QUANTITY = /^([+-]?[\d.]+)(?:[eE]([+-]?\d+)|([KMGTPE])i|([numkMGTPE]))?$/;
const POWERS_OF_TEN: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** Rounded up, as the scheduler does. */
function amountOf(resource: string, quantity: string): number {
  const [, digits, exponent, binary, decimal] = QUANTITY.exec(quantity) ?? [];
  if (!digits) throw new Error(`${JSON.stringify(quantity)} is no quantity of ${resource}`);
  const power = Number(exponent ?? POWERS_OF_TEN[decimal ?? ""] ?? 0) + (resource === "cpu" ? 3 : 0);
  // Shifting the point in the text keeps 1.1 processors from becoming 1100.0000000000002 thousandths.
  return Math.ceil(Number(`${digits}e${power}`) * (binary ? 1024 ** ("KMGTPE".indexOf(binary) + 1) : 1));
}

export function toResources(quantities: Record<string, string> = {}): Resources {
  const resources: Resources = {};
  for (const [name, quantity] of Object.entries(quantities)) resources[name] = amountOf(name, quantity);
  return resources;
}

const combining =
  (combine: (one: number, other: number) => number) =>
  (...all: Resources[]): Resources => {
    const result: Resources = {};
    for (const each of all) for (const name in each) result[name] = combine(result[name] ?? 0, each[name] ?? 0);
    return result;
  };
const sum = combining((one, other) => one + other);
const most = combining(Math.max);

export const isSidecar = ({ restartPolicy }: Wire<V1Container>): boolean => restartPolicy === "Always";

/** The most that the pod needs at any point of its life. While it is resized in place, it holds the larger size. */
export function requestsOf({ spec, status }: Wire<V1Pod>): Resources {
  const statuses = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  const of = ({ name, resources }: Wire<V1Container>): Resources =>
    most(
      toResources(resources?.requests),
      toResources(statuses.find((each) => each.name === name)?.resources?.requests),
    );

  let sidecars: Resources = {};
  let starting: Resources = {};
  for (const container of spec?.initContainers ?? []) {
    const needed = sum(sidecars, of(container));
    if (isSidecar(container)) sidecars = needed;
    starting = most(starting, needed);
  }
  const containers = most(starting, sum(sidecars, ...(spec?.containers ?? []).map(of)));
  return sum({ ...containers, ...toResources(spec?.resources?.requests) }, toResources(spec?.overhead), { pods: 1 });
}
