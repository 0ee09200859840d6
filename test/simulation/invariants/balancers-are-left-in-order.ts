import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { inRotation } from "../../sandbox/aws/targets.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { EXCLUDED, EXPOSED_APP } from "../cloud.ts";
import { wasLost } from "../obstacles.ts";
import { DRAINER_KEY } from "../wire.ts";
import { DRAINER } from "../world.ts";
import { isUp } from "./no-pod-lost.ts";
import type { Timetable } from "./timetable.ts";
import type { Truth } from "./truth.ts";

const INVARIANT = "9 (load balancers are left in order)";
/** A target's health is polled, so a decision can rest on an answer this old. */
const STALE_MS = 30 * SECOND;
/** Auto Scaling is polled too, so a scale to zero may have been undone this long ago. */
const UNHEARD_MS = 6 * SECOND;
const IN_FLIGHT_MS = 15 * SECOND;

const isSchedulable = (node) => node && isReady(node) && !node.spec.unschedulable;

export function balancersAreLeftInOrder(truth: Truth, timetable: Timetable) {
  const { world } = truth;
  const { aws, cluster, targetGroup: arn, plan } = world;
  if (!arn || truth.settings.dryRun) return;
  const changedAt = new Map<string, number>();
  const labelledAt = new Map<string, number>();
  const registeredAt = new Map<string, number>();
  const deregisteredAt = new Map<string, number>();
  const restoredAt = new Map<string, number>();
  aws.onTarget(({ id, state }) => {
    if (state === "draining") deregisteredAt.set(id, truth.now);
    changedAt.set(id, truth.now);
    if (state === "initial") registeredAt.set(id, truth.now);
  });
  aws.onMachine(({ machine }) => changedAt.set(machine.id, truth.now));
  /** By group: when it was last seen to want no instance. */
  const emptyAt = new Map<string, number>();
  const wanted = new Map<string, number>();
  aws.onState(({ instanceId }) => {
    const { group } = aws.machine(instanceId);
    if (wanted.get(group) === 0) emptyAt.set(group, truth.now);
    if (world.groups.has(group)) wanted.set(group, aws.group(group).desired);
  });
  const isHealthy = (id: string) => aws.targetState(arn, id) === "healthy";
  const hasJustChanged = (id: string) => truth.since(changedAt.get(id)) < STALE_MS;
  const othersThan = (id: string) => [...world.kubeletOf.keys()].filter((other) => other !== id);
  const labelledByUs = (id: string) =>
    truth.authors.get(world.nodeOf(id)?.metadata.uid)?.get(`label ${EXCLUDED}`) === DRAINER.username;
  /** The hook that holds a live node. Spot leaves no time, and a dead node serves nobody. */
  const drainOf = (id: string) => {
    if (!world.nodeOf(id) || !world.kubeletOf.get(id).alive || truth.isWarned(id)) return undefined;
    const action = aws.actionsOf(id).findLast((each) => each.transition === "terminate" && world.isOurs(each));
    // A lasting denial lets go. No passing fault of the load balancer API does.
    return action && wasLost(world, "exclusion", action.startedAt) ? undefined : action;
  };

  aws.onAction((action) => {
    const { instanceId: id, caller, result, origin } = action;
    if (caller !== DRAINER_KEY || result !== "CONTINUE" || origin === "WarmPool") return;
    if (action !== drainOf(id) || isUp(truth, action) || truth.isReleased(id)) return;
    const state = aws.targetState(arn, id);
    // No API shows a target that still lingers from an earlier wait, and a node that came back has no mark of it.
    if (state === "unused" && deregisteredAt.get(id) < restoredAt.get(id) && restoredAt.get(id) < action.startedAt)
      return;
    // A node that has only just joined may be registered after the last look.
    const sentTo = inRotation(aws.account, arn).includes(id) && truth.since(truth.readyChangedAt.get(id)) > 10 * SECOND;
    if ((state === "draining" && truth.since(registeredAt.get(id)) > 5 * SECOND) || sentTo)
      truth.violated(INVARIANT, `CONTINUE for ${id} while its target is ${state}${sentTo ? " and in rotation" : ""}`);
  });

  truth.onMark(({ node, instanceId: id, mark, set }) => {
    if (mark !== `label ${EXCLUDED}`) return;
    if (!set) return void restoredAt.set(id, truth.now);
    labelledAt.set(id, truth.now);
    const action = drainOf(id);
    if (!action || action.endedAt || !isHealthy(id) || hasJustChanged(id) || !isReady(node)) return;
    // A write that is under way cannot be called back.
    const wasIn = (other: string) => !labelledByUs(other) || labelledAt.get(other) > world.callSentAt;
    if (othersThan(id).some((other) => (isHealthy(other) || hasJustChanged(other)) && wasIn(other))) return;
    const dropped = node.spec.taints?.some(({ key }) => key === "ToBeDeletedByClusterAutoscaler");
    const noneStays = othersThan(id).every((other) => truth.isGoing(other) || !isSchedulable(world.nodeOf(other)));
    // An instance that gets a new root volume is itself the capacity that the group desires.
    const itself = Number(action.destination === "AutoScalingGroup");
    const noneComes = aws.group(action.group).desired <= itself || truth.since(emptyAt.get(action.group)) < UNHEARD_MS;
    if (dropped || (noneStays && noneComes)) return;
    const exitMs = Math.min((truth.timeoutOf(action) + truth.orders.extendedMs(action)) / 2, 5 * MINUTE) + 30 * SECOND;
    const waitedMs = truth.since(action.startedAt) + truth.leadOf(action.group);
    if (isUp(truth, action, exitMs) || waitedMs >= truth.settings.readyTimeout) return;
    truth.violated(INVARIANT, `${id} was excluded while it was the last healthy target`);
  });

  if (plan.loadBalancer?.policy !== "Local") return;
  cluster.store.listen(KINDS.pods, ({ object: pod, previous, cause }) => {
    if (cause?.user !== DRAINER || !pod.metadata.deletionTimestamp || previous.metadata.deletionTimestamp) return;
    const kubelet = world.kubelets.of(pod.spec.nodeName);
    const { instanceId: id } = kubelet.options;
    const action = drainOf(id);
    if (pod.metadata.labels?.app !== EXPOSED_APP || !isReady(previous) || !action || !isReady(world.nodeOf(id))) return;
    // In a cluster that scales to zero, no request has anywhere else to go.
    if (truth.now >= timetable.soonest(previous) || truth.replicas.isScalingToZero()) return;
    const isSure = (other: string) => isHealthy(other) && !truth.isGoing(other) && !hasJustChanged(other);
    // A last target that has given up is labelled while the evictions of its pods are on their way.
    if (truth.since(labelledAt.get(id)) < IN_FLIGHT_MS && !othersThan(id).some(isSure)) return;
    // Until the node is labelled it may be the last target, which gives pods up so that they can serve elsewhere.
    if (labelledByUs(id) && inRotation(aws.account, arn).includes(id))
      truth.violated(INVARIANT, `Pod ${pod.metadata.name} was evicted while ${id} still got new connections for it`);
  });
}
