import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import type { PodRun } from "../../sandbox/kubelet.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { wasLost } from "../obstacles.ts";
import { DRAINER_KEY } from "../wire.ts";
import { DRAINER } from "../world.ts";
import { HEARD_WITHIN_MS } from "./orders.ts";
import { graceOf, isDaemonOrMirror, isDaemonTarget, isLeaving, mayHaveReturned, ownerKindOf } from "./pods.ts";
import { isWarmUp, SPOT_NOTICE_MS, type Truth } from "./truth.ts";

const INVARIANT = "2 (no pod is lost)";

/** A deadline may be counted from the scaling activity, and is brought forward to keep clear of the hook's own limit. */
const EARLY_MS = 12 * SECOND;
/** A grace period may be cut this long before it would no longer fit. */
const FORCE_MARGIN_MS = 30 * SECOND;
/** A pod that would die with an abandoned instance is told this long before, at most. */
const LAST_NOTICE_MS = 2 * MINUTE;
const IN_FLIGHT_MS = SECOND / 4;

/** An event's time is cut to seconds. Without the event, nothing tells for how long load balancers delayed the hook. */
export const isNearLimit = (truth: Truth, action: LifecycleAction, aheadMs = 0) =>
  truth.now + aheadMs >= truth.limitOf(action) - truth.leadOf(action.group) - 2 * MINUTE - SECOND;

/** An order has five seconds to be heard, so one that has only just come may not count yet. */
export const isUp = (truth: Truth, action: LifecycleAction, aheadMs = 0) =>
  isNearLimit(truth, action, aheadMs) ||
  [0, HEARD_WITHIN_MS].some((ago) => truth.now + aheadMs >= truth.deadlineOf(action, truth.now - ago) - EARLY_MS);

export function noPodIsLost(truth: Truth) {
  const { world, lambda } = truth;
  const { aws, cluster } = world;
  const forces = truth.settings.onDrainTimeout === "force";

  const toldAt = new Map<string, number>();
  cluster.store.listen(KINDS.pods, ({ object: pod, previous }) => {
    if (previous && !isLeaving(previous) && isLeaving(pod)) toldAt.set(pod.metadata.uid, truth.now);
  });

  /** Each reason why a process may still run on a machine that is let go. docs/guarantees.md argues them. */
  const isExcused = (run: PodRun, action: LifecycleAction) => {
    const pod = truth.pods.get(run.uid);
    const id = action.instanceId;
    if (isDaemonOrMirror(pod)) return true;
    if (!world.kubeletOf.get(id).alive || !world.nodeOf(id)) return true;
    if (truth.since(truth.spotWarnedAt.get(id)) >= SPOT_NOTICE_MS - EARLY_MS && run.signalledAt) return true;
    if (forces && isUp(truth, action) && (pod.metadata.deletionTimestamp || isNearLimit(truth, action))) return true;
    if (forces && isUp(truth, action) && wasLost(world, "signals", truth.now - MINUTE)) return true;
    const boundAt = truth.boundAt.get(run.uid);
    if (mayHaveReturned(truth, pod, Math.min(action.startedAt, truth.spotWarnedAt.get(id) ?? Infinity))) return true;
    // It came after the last look, through a cordon that someone had lifted, while the answer was held up.
    return truth.since(boundAt) < 25 * SECOND && truth.troubleSince(boundAt - SECOND, "autoscaling", "cluster");
  };

  const checkSurroundings = (action: LifecycleAction) => {
    const { instanceId: id } = action;
    const node = world.nodeOf(id);
    if (!node || !world.kubeletOf.get(id).alive || isUp(truth, action) || truth.isWarned(id)) return;
    const [unremoved] = cluster.store.all(
      KINDS.pods,
      (pod) =>
        pod.spec.nodeName === node.metadata.name &&
        isLeaving(pod) &&
        ownerKindOf(pod) === "StatefulSet" &&
        !pod.metadata.finalizers &&
        !mayHaveReturned(truth, pod, action.startedAt),
    );
    // Its successor has its name, and would have to wait for the garbage collector.
    if (unremoved)
      truth.violated(INVARIANT, `CONTINUE for ${id} before its kubelet had removed pod ${unremoved.metadata.name}`);
    // An invocation that does without the lock can evict a pod that came back, while another's answer is on its way.
    const stays = (pod) => !isLeaving(pod) || truth.since(toldAt.get(pod.metadata.uid)) < IN_FLIGHT_MS;
    const claims = cluster.store
      .all(KINDS.pods, (pod) => pod.spec.nodeName === node.metadata.name && stays(pod))
      .flatMap(({ spec }) => spec.volumes ?? []);
    // No kubelet detaches what an earlier Node of that name has left.
    const attached = cluster.store.all(
      KINDS.attachments,
      ({ spec, metadata }) =>
        spec.nodeName === node.metadata.name && !(metadata.creationTimestamp < node.metadata.creationTimestamp),
    );
    if (attached.length > claims.length)
      truth.violated(INVARIANT, `CONTINUE for ${id} while a volume is still attached to it`);
  };

  /** With ABANDON, or at the end of a warm-up, the machine goes all the same, unless its group retains it or it runs on in the pool. */
  const checkNotice = (action: LifecycleAction) => {
    const { instanceId: id, startedAt, result } = action;
    if (truth.outlivesAbandon(action)) return;
    if (world.sabotaged.has(id) || !world.nodeOf(id) || world.outage || wasLost(world, "signals", startedAt)) return;
    const pausedMs = truth.orders.grantedMs(action) - truth.orders.extendedMs(action);
    const lately = truth.now - 2 * LAST_NOTICE_MS - (Number.isFinite(pausedMs) ? pausedMs : 0);
    const hindered =
      truth.isDisturbed(id, lately) ||
      lambda.crashedAt.some((at) => at > lately) ||
      world.plan.obstacle ||
      world.plan.invocationSeconds < 200;
    // No call is repeated past the end of a warm-up.
    if (hindered && isWarmUp(action)) return;
    const halfMs = truth.timeoutOf(action) / 2;
    for (const { uid, name, signalledAt } of world.kubeletOf.get(id).running()) {
      const pod = truth.pods.get(uid);
      if (
        isDaemonOrMirror(pod) ||
        mayHaveReturned(truth, pod, startedAt) ||
        truth.since(truth.boundAt.get(uid)) < 25 * SECOND
      )
        continue;
      const dueMs = Math.min(graceOf(pod), LAST_NOTICE_MS, halfMs, truth.since(truth.boundAt.get(uid))) - EARLY_MS;
      if (!signalledAt)
        return truth.violated(INVARIANT, `${result} for ${id}, whose pod ${name} was never told to stop`);
      if (!hindered && truth.since(signalledAt) < dueMs)
        return truth.violated(
          INVARIANT,
          `${result} for ${id} only ${truth.since(signalledAt) / SECOND} s after pod ${name} was told to stop`,
        );
    }
  };

  aws.onAction((action) => {
    const { caller, result, transition, instanceId: id } = action;
    if (caller !== DRAINER_KEY || transition !== "terminate" || truth.isReleased(id) || truth.isWarned(id)) return;
    if (aws.machine(id).state !== "running") return;
    // An invocation that could not write it down has no way to tell the next of a deletion.
    const mayForget = truth.troubleSince(action.startedAt, "cluster") || wasLost(world, "lock", action.startedAt);
    if (result === "ABANDON") checkNotice(action);
    else if (
      truth.deletedIn.has(action) &&
      !forces &&
      !mayForget &&
      !truth.spotWarnedAt.has(id) &&
      !world.sabotaged.has(id)
    )
      truth.violated(INVARIANT, `CONTINUE for ${id}, though a pod was deleted past its budget`);
  });

  aws.onAction((action) => {
    if (action.caller !== DRAINER_KEY || action.result !== "CONTINUE" || truth.settings.dryRun) return;
    if (truth.isReleased(action.instanceId)) return;
    const warmsUp = isWarmUp(action);
    // A pause or an extension cannot be read in an outage.
    const isBlind = world.outage && truth.since(action.startedAt) >= truth.timeoutOf(action) - EARLY_MS;
    if (warmsUp && isUp(truth, action) && world.kubeletOf.has(action.instanceId)) checkNotice(action);
    if (action.transition === "launch" && (!warmsUp || isUp(truth, action) || isBlind)) return;
    const left = world.kubeletOf
      .get(action.instanceId)
      ?.running()
      .find((run) => !isExcused(run, action));
    if (left) truth.violated(INVARIANT, `CONTINUE for ${action.instanceId} while pod ${left.name} still runs there`);
    else if (!warmsUp) checkSurroundings(action);
  });

  cluster.store.listen(KINDS.pods, ({ object: pod, previous, cause }) => {
    if (cause?.user !== DRAINER || !pod.metadata.deletionTimestamp || isDaemonTarget(world, previous)) return;
    const { name, deletionGracePeriodSeconds: granted } = pod.metadata;
    const id = world.kubelets.of(pod.spec.nodeName).options.instanceId;
    const own = pod.spec.terminationGracePeriodSeconds;
    const running = previous.status.phase === "Running";
    if (running && (granted === 0 || granted > own))
      truth.violated(INVARIANT, `Pod ${name} got ${granted} s of grace, not ${own} s`);
    if (cause.verb !== "delete" && !(running && granted < own)) return;
    // How soon a budget may give way is the timetable's matter.
    const due = (action: LifecycleAction) =>
      (action.transition === "terminate" || isWarmUp(action)) &&
      (granted === own || !running || isUp(truth, action, own * SECOND + FORCE_MARGIN_MS)) &&
      truth.since(action.endedAt ?? truth.now) < 2 * MINUTE;
    const isDoomed = (action: LifecycleAction) =>
      !truth.outlivesAbandon(action) && isUp(truth, action, Math.min(own * SECOND, LAST_NOTICE_MS) + FORCE_MARGIN_MS);
    if (truth.since(truth.spotWarnedAt.get(id)) < SPOT_NOTICE_MS + MINUTE || truth.isReleased(id)) return;
    if (aws.actionsOf(id).some((action) => due(action) && ((forces && !isWarmUp(action)) || isDoomed(action)))) return;
    // Before its hook opens, the machine has the deregistration delay and then the timeout.
    const leadMs = truth.leadOf(aws.machine(id).group);
    const outlastsMachine =
      aws.stateOf(id) === "Terminating" && granted * SECOND > leadMs + truth.settings.drainTimeout;
    if (forces && cause.verb !== "delete" && outlastsMachine) return;
    const what = cause.verb === "delete" ? "was deleted past any budget" : "had its grace period cut";
    truth.violated(INVARIANT, `Pod ${name} ${what}, with no Spot warning and no deadline near that would cut it off`);
  });
}
