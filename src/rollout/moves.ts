import { getOrAdd, mapLimited } from "../base/collections.ts";
import type { ClusterReader } from "../model/cluster.ts";
import type { Template } from "../model/group.ts";
import { nameOf, type PodView } from "../model/pod.ts";
import { type Workload, workloadOf } from "../model/workload.ts";
import { isVolumeElsewhere, type Shortfall } from "../policy/recovery.ts";
import type { Move } from "../state/work-record.ts";
import type { Needs } from "../worker/job.ts";
import { Aim, broughtBy } from "./outdated.ts";

type Reader = Needs<"cloud" | "cluster">;

/** A node in its zone could take such a volume. If none does, waiting may help, or the new image lacks the driver. */
const EBS = /^(ebs\.csi\.|kubernetes\.io\/aws-ebs$)/;

export async function hasLocalDisk({ volumes }: ClusterReader, { namespace, claims }: PodView): Promise<boolean> {
  const provisioners = await Promise.all(claims.map((claim) => volumes.provisionerOf(namespace, claim)));
  return provisioners.some((provisioner = "") => !EBS.test(provisioner));
}

export const titleOf = (workload: Workload): string => `${workload.kind} ${nameOf(workload)}`;

/** The pods of each workload, by its title. */
export function byWorkload(pods: readonly PodView[]): Map<string, { workload: Workload; pods: PodView[] }> {
  const found = new Map<string, { workload: Workload; pods: PodView[] }>();
  for (const pod of pods) {
    const workload = workloadOf(pod);
    if (workload) getOrAdd(found, titleOf(workload), () => ({ workload, pods: [] })).pods.push(pod);
  }
  return found;
}

/** The workloads that are waited for: those with a Ready pod among `moving`. */
export const servingAmong = (moving: readonly PodView[]) =>
  [...byWorkload(moving).values()].filter(({ pods }) => pods.some(({ ready }) => ready));

/** How each workload stands before any of `toEvict` has gone. `orElse` gets each error, and may throw. */
export async function survey(
  job: Reader,
  toEvict: readonly PodView[],
  orElse: (error: unknown) => undefined,
): Promise<Move[]> {
  return mapLimited(servingAmong(toEvict), 10, async ({ workload, pods }) => {
    const replicas = await job.cluster.workloads.replicas(workload).catch(orElse);
    return {
      ...workload,
      ready: replicas?.ready ?? 0,
      whole: (replicas && replicas.ready >= replicas.wanted) || undefined,
      unready: pods.filter(({ ready }) => !ready).length || undefined,
      localDisk: (await hasLocalDisk(job.cluster, pods[0] as PodView).catch(orElse)) || undefined,
      left: pods.length,
    };
  });
}

/** The new version is at fault if pods that were sound fail on its nodes, or find no node now that those are there. */
export async function blameFor(
  { cloud, cluster, group }: Reader,
  { stuck, wasFailing }: Shortfall,
): Promise<Template[]> {
  const [refresh, current] = await Promise.all([cloud.refreshes.latest(group.name), cloud.groups.named(group.name)]);
  if (wasFailing || !refresh || !current) return [];
  const aim = await Aim.ofRefresh(cloud, current, refresh);
  const brought = await broughtBy(cloud, aim, refresh, current.instances);
  const hosts = await Promise.all(stuck.slice(0, 10).flatMap(({ node }) => (node ? cluster.nodes.named(node) : [])));
  const homeless = stuck.some((pod) => !pod.node && !isVolumeElsewhere(pod));
  return brought
    .filter(({ id }) => homeless || hosts.some((host) => host?.instanceId === id))
    .flatMap((instance) => aim.sourceOf(instance) ?? []);
}
