import { SECOND } from "../../../src/base/clock.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { DRAINER, instanceOf } from "../world.ts";
import { instanceUnder, isLeaving, isReplica, ownerKindOf } from "./pods.ts";
import type { Timetable } from "./timetable.ts";
import { SPOT_NOTICE_MS, type Truth } from "./truth.ts";

const INVARIANT = "8 (the last replica waits)";

/** How old the look may be that an eviction rests on. */
const STALE_VIEW_MS = 12 * SECOND;

/** No eviction leaves a workload of several replicas with no Ready pod, while it could have waited for one. */
export function theLastReplicaWaits(truth: Truth, timetable: Timetable) {
  const { world, lambda } = truth;
  const { cluster } = world;
  const { keepServing, readyTimeout } = lambda.settings;
  if (keepServing === "off") return;
  const serves = (pod) => pod !== undefined && isReady(pod) && !isLeaving(pod);
  /** By pod UID. */
  const servingSince = new Map<string, number>();
  /** By namespace: when it last lost a Ready pod that no drain could have kept. */
  const struckAt = new Map<string, number>();

  const replicasOf = (pod) => {
    const { namespace } = pod.metadata;
    const kind = ownerKindOf(pod) === "ReplicaSet" ? KINDS.deployments : KINDS.statefulSets;
    const ending = cluster.store.get(KINDS.namespaces, namespace)?.metadata.deletionTimestamp;
    return ending ? 0 : (cluster.store.get(kind, namespace, namespace)?.spec.replicas ?? 0);
  };

  const aNodeStays = () =>
    cluster.store.all(KINDS.nodes).some((node) => {
      const id = instanceOf(node);
      const settled = [truth.readyChangedAt, truth.stoppedGoingAt].every(
        (at) => truth.since(at.get(id)) > STALE_VIEW_MS,
      );
      return settled && isReady(node) && !node.spec.unschedulable && !truth.isGoing(id) && !truth.spotWarnedAt.has(id);
    });

  const leavingSince = (id: string) => {
    const warnedAt = truth.spotWarnedAt.get(id);
    const open = truth.openDrains().filter(({ instanceId }) => instanceId === id);
    const times = [
      ...open.map(({ startedAt }) => startedAt),
      ...(truth.since(warnedAt) < SPOT_NOTICE_MS ? [warnedAt] : []),
    ];
    return times.length > 0 ? Math.min(...times) : undefined;
  };

  const couldHaveWaited = (pod) => {
    const { namespace, uid } = pod.metadata;
    const id = instanceUnder(truth, pod);
    const since = leavingSince(id);
    if (since === undefined || world.sabotaged.has(id) || truth.now >= timetable.soonest(pod)) return false;
    if (truth.since(since) >= readyTimeout || !aNodeStays()) return false;
    // While the function's view of the cluster is held up, it may rest on what was true before.
    const isNews = (time: number | undefined) =>
      truth.since(time) < STALE_VIEW_MS || (time > since && truth.troubleSince(time - STALE_VIEW_MS, "cluster"));
    return !isNews(struckAt.get(namespace)) && !(servingSince.get(uid) > since && isNews(servingSince.get(uid)));
  };

  cluster.store.listen(KINDS.pods, ({ type, object: pod, previous, cause }) => {
    const { namespace, name, uid } = pod.metadata;
    const servesNow = type !== "DELETED" && serves(pod);
    if (servesNow && !serves(previous)) servingSince.set(uid, truth.now);
    if (servesNow || !serves(previous) || !isReplica(pod) || replicasOf(pod) < 2) return;
    if (cause?.user !== DRAINER || !couldHaveWaited(previous)) return void struckAt.set(namespace, truth.now);
    const others = cluster.store.all(
      KINDS.pods,
      ({ metadata }) => metadata.namespace === namespace && metadata.uid !== uid,
    );
    if (!others.some(serves))
      truth.violated(
        INVARIANT,
        `Pod ${name} was evicted as its workload's last Ready one, though it could have waited`,
      );
  });
}
