import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { scaled } from "../../sandbox/memory/controllers/manager.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { hasEnded } from "../../sandbox/memory/registry.ts";
import { REPLACE_FIRST } from "../workloads.ts";
import { instanceOf } from "../world.ts";
import { instanceUnder, isDetached, isLeaving, isPinned, toleratesCordon, workloadOf } from "./pods.ts";
import type { Truth } from "./truth.ts";

const CONTROLLERS = [
  KINDS.deployments,
  KINDS.statefulSets,
  KINDS.replicaSets,
  KINDS.replicationControllers,
  KINDS.brokerSets,
];
/** kube-proxy needs this long to send a new pod requests. */
const LEAST_READY_MS = 2 * SECOND;
/** The cluster tells when a pod got Ready only to the second. */
export const ROUNDING_MS = SECOND;
/** A pod that has not got Ready in this time, or in READY_TIMEOUT if that is longer, is not starting. */
const LONG_DOWN_MS = 10 * MINUTE;
/** A controller has started a successor by then, if it ever will. */
const REACTS_WITHIN_MS = 5 * SECOND;

export const serves = (pod): boolean => pod !== undefined && isReady(pod) && !isLeaving(pod);

/** Which pods of each workload served when. It knows a workload by the label that the simulation gave it. */
export class Replicas {
  /** By pod UID. */
  servingSince = new Map<string, number>();
  /** By workload: when one of its pods last came, went or first served. */
  movedAt = new Map<string, number>();
  private members = new Map<string, Map<string, object>>();

  constructor(private readonly truth: Truth) {
    truth.world.cluster.store.listen(KINDS.pods, ({ type, object: pod, previous }) => {
      const { uid } = pod.metadata;
      const workload = workloadOf(pod);
      if (!this.members.has(workload)) this.members.set(workload, new Map());
      if (type === "DELETED") this.members.get(workload).delete(uid);
      else this.members.get(workload).set(uid, pod);
      const isFirst = serves(pod) && !this.servingSince.has(uid);
      if (
        isFirst ||
        type !== "MODIFIED" ||
        isLeaving(pod) !== isLeaving(previous) ||
        hasEnded(pod) !== hasEnded(previous)
      )
        this.movedAt.set(workload, truth.now);
      if (serves(pod) && !serves(previous)) this.servingSince.set(uid, truth.now);
    });
  }

  /** All that the pod's workload has now. */
  of = (pod) => [...(this.members.get(workloadOf(pod))?.values() ?? [])];
  besides = (pod) => this.of(pod).filter(({ metadata }) => metadata.uid !== pod.metadata.uid);

  /** What starts another pod when this one goes, if anything does. */
  controllerOf({ metadata: { namespace, labels } }) {
    const { store } = this.truth.world.cluster;
    if (!labels?.app || store.get(KINDS.namespaces, namespace)?.metadata.deletionTimestamp) return undefined;
    for (const kind of CONTROLLERS) {
      const found = store.get(kind, labels.app, namespace);
      if (found) return found;
    }
  }

  warmUpOf = (pod) => Math.max(LEAST_READY_MS, (this.controllerOf(pod)?.spec.minReadySeconds ?? 0) * SECOND);

  isAvailable = (pod, leewayMs = 0) =>
    serves(pod) && this.truth.since(this.servingSince.get(pod.metadata.uid)) + leewayMs >= this.warmUpOf(pod);

  /** Whether its owners let a second copy of the pod run, and the function may start one. */
  mayRunTwice(pod, keepServing = this.truth.settings.keepServing): boolean {
    const { kind, metadata, spec } = this.controllerOf(pod) ?? {};
    if (kind !== "Deployment" || (this.truth.world.plan.kubernetesMinor ?? 30) < 30) return false;
    const asked = pod.metadata.annotations?.[REPLACE_FIRST] ?? metadata.annotations?.[REPLACE_FIRST];
    if (asked) return asked === "true" && (keepServing !== "off" || spec.replicas === 1);
    const surges = spec.strategy.type !== "Recreate" && scaled(spec.strategy.rollingUpdate.maxSurge, spec.replicas) > 0;
    return surges && keepServing === "all";
  }

  /** Whether the manual promises that the pod's successor starts first, where no pod may be taken. */
  startsSuccessorFirst(pod): boolean {
    if (!this.truth.world.plan.mayReplaceFirst || !this.mayRunTwice(pod) || this.isHopeless(pod)) return false;
    const { strategy, replicas } = this.controllerOf(pod).spec;
    const surges = strategy.type !== "Recreate" && scaled(strategy.rollingUpdate.maxSurge, replicas) > 0;
    return surges && !toleratesCordon(pod) && !pod.spec.volumes?.some((volume) => volume.persistentVolumeClaim);
  }

  /** No successor can come to serve for as long as this pod stays. */
  isHopeless(pod): boolean {
    if (!this.controllerOf(pod)) return true;
    const stays = (other) =>
      other.spec.nodeName && !hasEnded(other) && !this.truth.isLeaving(instanceUnder(this.truth, other));
    if (isPinned(pod) || (pod.spec.affinity?.podAffinity && !this.besides(pod).some(stays))) return true;
    return !toleratesCordon(pod) && !this.aNodeStays() && !this.aNodeMayCome(instanceUnder(this.truth, pod));
  }

  aNodeStays(forMs = 0, counts = (_id: string) => true): boolean {
    const { truth } = this;
    return truth.world.cluster.store.all(KINDS.nodes).some((node) => {
      const id = instanceOf(node);
      const settled = [truth.readyChangedAt, truth.stoppedGoingAt].every(
        (at) => at.get(id) <= truth.world.startedAt || truth.since(at.get(id)) >= forMs,
      );
      return settled && isReady(node) && !node.spec.unschedulable && !truth.isLeaving(id) && counts(id);
    });
  }

  isScalingToZero = () => !this.aNodeStays() && !this.aNodeMayCome();

  /** An instance that gets a new root volume is itself capacity that its group desires, and comes only once it has gone. */
  private aNodeMayCome(besides?: string): boolean {
    const { aws, groups } = this.truth.world;
    const desired = [...groups.keys()].reduce((sum, name) => sum + aws.group(name).desired, 0);
    // A refresh can have brought one more, whose node someone has cordoned for now.
    const isAlone = [...groups.keys()].every((name) => aws.instancesOf(name, "InService").length === 0);
    return desired > Number(!!besides && isAlone && aws.stateOf(besides) === "ReplacingRootVolume:Wait");
  }

  /** Whether the workload lacks a pod that may yet come to serve. One that was long down before `since` will not. */
  awaitsPod(pod, since: number): boolean {
    const { truth } = this;
    const isOnItsWay = (other) => {
      if (isLeaving(other) || hasEnded(other)) return other.metadata.ownerReferences?.[0].kind === "StatefulSet";
      const { uid, creationTimestamp } = other.metadata;
      const failsForGood =
        !this.servingSince.has(uid) &&
        other.status.phase === "Running" &&
        Date.parse(creationTimestamp) <= since - Math.max(LONG_DOWN_MS, truth.settings.readyTimeout);
      return !failsForGood && !this.isAvailable(other, -ROUNDING_MS);
    };
    return truth.since(this.movedAt.get(workloadOf(pod))) < REACTS_WITHIN_MS || this.of(pod).some(isOnItsWay);
  }

  isWhole = (pod) =>
    this.of(pod).filter((each) => serves(each) && !isDetached(each)).length >= this.controllerOf(pod).spec.replicas;
}
