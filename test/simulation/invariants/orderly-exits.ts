import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { budgetsOf, isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { DRAINER_KEY } from "../wire.ts";
import { DRAINER } from "../world.ts";
import { FORCE_MARGIN_MS, INVARIANT, isUp, mayHaveReturned } from "./no-pod-lost.ts";
import { isDaemonOrMirror } from "./only-what-leaves.ts";
import { SPOT_NOTICE_MS, type Truth } from "./truth.ts";

const ALL = ["cluster", "autoscaling", "ec2", "events"];

const asksToFinish = ({ metadata: { annotations = {}, ownerReferences } }, waitForJobs: boolean) =>
  annotations["karpenter.sh/do-not-disrupt"] === "true" ||
  annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] === "false" ||
  (waitForJobs && ownerReferences?.[0].kind === "Job");

/** Pods are asked to leave neither too early nor too late. */
export function exitsAreOrderly(truth: Truth) {
  const { world, lambda } = truth;
  const { aws, cluster, kubelets } = world;
  const { settings } = lambda;
  if (settings.dryRun) return;
  const evicting = new Set<LifecycleAction>();
  const drainOf = (id: string) =>
    [...truth.openActions].find(
      (action) => action.instanceId === id && action.transition === "terminate" && world.isOurs(action),
    );
  const undisturbedSince = (time: number, id: string) =>
    !truth.troubleSince(time, ...ALL) && !world.sabotaged.has(id) && world.nodeOf(id) !== undefined;

  cluster.store.listen(KINDS.pods, ({ object: pod, previous, cause }) => {
    if (cause?.user !== DRAINER || !pod.metadata.deletionTimestamp || previous.metadata.deletionTimestamp) return;
    const { instanceId: id } = kubelets.of(pod.spec.nodeName).options;
    const action = drainOf(id);
    if (!action || truth.spotWarnedAt.has(id)) return;
    if (isUp(truth, action, pod.spec.terminationGracePeriodSeconds * SECOND + FORCE_MARGIN_MS)) return;
    const silent =
      world.sabotaged.has(id) ||
      !world.nodeOf(id) ||
      (!isReady(world.nodeOf(id)) && previous.status.phase === "Pending") ||
      previous.status.conditions?.some(({ type, status }) => type === "Ready" && status === "False");
    // Past half-time it may have to make room for the starts that follow it, under its budget or in a roll-out.
    const startsFollow = budgetsOf(cluster.store, pod).length > 0 || aws.group(action.group).refreshes.length > 0;
    const makesRoom = startsFollow && isUp(truth, action, settings.drainTimeout / 2);
    if (asksToFinish(pod, settings.waitForJobs) && !silent && !makesRoom) {
      truth.violated(INVARIANT, `Pod ${pod.metadata.name} asked to finish, but was evicted long before the deadline`);
    }
    const others = [...evicting].filter((other) => other !== action && other.endedAt === undefined);
    if (others.length >= settings.maxConcurrentDrains) {
      truth.violated(
        INVARIANT,
        `${id} is drained together with ${others.map(({ instanceId }) => instanceId)}, past the limit`,
      );
    }
    evicting.add(action);
  });

  aws.onAction((action) => {
    const { instanceId: id, startedAt, caller, result, transition } = action;
    if (caller !== DRAINER_KEY || result !== "ABANDON" || transition !== "terminate") return;
    const crashed = lambda.crashedAt.some((time) => time >= startedAt);
    if (settings.maxConcurrentDrains || crashed || !undisturbedSince(startedAt, id)) return;
    const pods = cluster.store.all(
      KINDS.pods,
      (pod) => pod.spec.nodeName === world.nodeOf(id).metadata.name && !isDaemonOrMirror(pod),
    );
    const forgotten = pods.find(
      (pod) =>
        pod.status.phase === "Running" &&
        !pod.metadata.deletionTimestamp &&
        budgetsOf(cluster.store, pod).length === 0 &&
        !mayHaveReturned(truth, pod, startedAt) &&
        !cluster.store.get(KINDS.namespaces, pod.metadata.namespace).metadata.deletionTimestamp &&
        truth.since(truth.budgetsChangedAt) > 10 * SECOND,
    );
    if (forgotten) truth.violated(INVARIANT, `ABANDON for ${id}, though nothing held pod ${forgotten.metadata.name}`);
  });

  kubelets.onRun(({ uid, name, instanceId: id, end, signalledAt }) => {
    const warnedAt = truth.spotWarnedAt.get(id);
    if (end !== "cut-off" || signalledAt || truth.since(warnedAt) !== SPOT_NOTICE_MS || !world.belongsHere(id)) return;
    const pod = truth.pods.get(uid);
    // Until the warning is on the node, nothing else knows of it. Late in the two minutes, no sweep is left.
    const lethalCrash = lambda.crashedAt.some(
      (time) => time >= warnedAt && (time < warnedAt + 2 * SECOND || time > warnedAt + MINUTE / 3),
    );
    if (
      isDaemonOrMirror(pod) ||
      mayHaveReturned(truth, pod, warnedAt) ||
      lethalCrash ||
      !undisturbedSince(warnedAt, id)
    )
      return;
    truth.violated(INVARIANT, `Spot took ${id} before pod ${name} got its signal`);
  });
}
