import { mapLimited } from "../../../base/collections.ts";
import { isDenied } from "../../../base/errors.ts";
import { type Blocker, plannedWait } from "../../../model/blocker.ts";
import type { PlannedWait } from "../../../model/plan.ts";
import { isLastHealthy } from "../../../policy/last-target.ts";
import type { Scene } from "../../stage.ts";
import { type Attempt, findBalancers } from "./find.ts";
import { readLeavers } from "./last-target.ts";

/** Without target groups there is no forecast. A role that predates the other sources loses only those. */
const once: Attempt = (source, read) =>
  read().catch((error: unknown) => {
    if (source === "target groups" || !isDenied(error)) throw error;
    return undefined;
  });

export async function forecastBalancers(scene: Scene): Promise<PlannedWait[]> {
  const { machine, group, cloud, cluster } = scene;
  const blockers: Blocker[] = group?.hasLoadBalancers ? [{ kind: "group-balancers" }] : [];
  const balancers = machine ? await findBalancers(scene, machine.vpcId, once) : [];
  if (!machine || balancers.length === 0) return blockers.map(plannedWait);
  const leavers = await readLeavers(cluster);
  const waits = await mapLimited(balancers, 5, async (balancer): Promise<Blocker[]> => {
    const targets = await once(balancer.api, () => cloud.loadBalancers.targetsOf(balancer));
    if (!targets?.has(machine.id)) return [];
    const subject = balancer.title;
    return [
      ...(isLastHealthy(machine.id, targets, leavers, () => false) ? [{ kind: "last-target", subject } as const] : []),
      ...(balancer.lingers ? [{ kind: "new-connections", subject } as const] : []),
      { kind: "open-connections", subject },
    ];
  });
  return [...blockers, ...waits.flat()].map(plannedWait);
}
