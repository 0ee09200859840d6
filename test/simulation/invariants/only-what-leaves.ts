import { MINUTE, SECOND } from "../../../src/base/clock.ts";
import { activeRefresh } from "../../sandbox/aws/groups.ts";
import { isReady } from "../../sandbox/memory/eviction.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { DRAINER, instanceOf, PERSON } from "../world.ts";
import { HASH, isDaemonOrMirror, isDaemonTarget } from "./pods.ts";
import { SPOT_NOTICE_MS, type Truth } from "./truth.ts";

const INVARIANT = "1 (only what leaves is touched)";

/** No proof is newer than the answer that gave it. A write may follow for this long, or longer while AWS fails. */
const STALE_PROOF_MS = 3 * SECOND;
const STALE_PROOF_IN_TROUBLE_MS = MINUTE;
/** A fault is noted when its call begins, and holds the answer up for this long. */
const SLOW_CALL_MS = 10 * SECOND;

export function onlyWhatLeavesIsTouched(truth: Truth) {
  const { world, lambda } = truth;
  const { aws, cluster } = world;
  const violated = (what: string, id: string) =>
    truth.violated(INVARIANT, `${what}, but ${id} is ${aws.stateOf(id) ?? "in no group"} and ${aws.machine(id).state}`);
  const isFresh = (time?: number) =>
    truth.since(time) <=
    (truth.troubleSince(time - SLOW_CALL_MS, "autoscaling", "ec2", "cluster")
      ? STALE_PROOF_IN_TROUBLE_MS
      : STALE_PROOF_MS);

  const mayDrain = (id: string) =>
    world.belongsHere(id) &&
    (truth.isGoing(id) ||
      // scale-downs.ts judges what is done to such a node.
      truth.hasHadNotice(id) ||
      isFresh(truth.stoppedGoingAt.get(id)) ||
      isFresh(truth.spotWarnedAt.get(id) + SPOT_NOTICE_MS));

  const mayShun = (id: string) => {
    if (!world.belongsHere(id)) return false;
    const group = aws.group(aws.machine(id).group);
    const refreshing = activeRefresh(group) || group.refreshes.some(({ endedAt }) => isFresh(endedAt));
    return truth.noticedAt.has(id) || refreshing;
  };

  const byDrainer = (kind, check) =>
    cluster.store.listen(kind, (change) => {
      if (change.cause?.user !== DRAINER) return;
      // What `release` has marked is tidied even then.
      const { metadata, regarding } = change.object;
      const node = kind === KINDS.nodes ? change.object : regarding && cluster.store.get(KINDS.nodes, regarding.name);
      if (truth.settings.dryRun && !truth.orders.releasedAt.has(node ? instanceOf(node) : metadata.name))
        truth.violated(INVARIANT, `A dry run wrote ${kind.kind} ${change.object.metadata.name}`);
      else check?.(change);
    });
  byDrainer(KINDS.leases);
  byDrainer(KINDS.events);

  truth.onMark(({ node, instanceId: id, mark, set }) => {
    const what = `${node.metadata.name} got the ${mark}`;
    if (!set) return;
    if (mark.endsWith("/scale-down-disabled")) {
      const isNew = aws
        .actionsOf(id)
        .some((gate) => gate.transition === "launch" && isFresh(gate.endedAt ?? truth.now));
      if (!(isNew && mayShun(id)) && !mayDrain(id)) violated(what, id);
    } else if (mark.endsWith("out-of-service:NoExecute")) {
      // Between `stopping` or `shutting-down` and the end, a machine may still write to its volumes.
      const off = ["stopped", "terminated"].includes(aws.machine(id).state);
      if (!off && !isFresh(aws.machine(id).launchTime)) violated(what, id);
    } else if (mark.endsWith(":PreferNoSchedule")) {
      if (!mayShun(id) && !mayDrain(id)) violated(what, id);
    } else if (/^(label|annotation) node-drainer\//.test(mark)) {
      // These only record the other marks, so they also change while one of those is being undone.
      const hasOthers = [...truth.authors.get(node.metadata.uid)].some(
        ([other, author]) => other !== mark && author === DRAINER.username,
      );
      if (!hasOthers && !mayDrain(id) && !mayShun(id)) violated(what, id);
    } else if (!mayDrain(id)) violated(what, id);
  });

  /**
   * Only a machine that is stopped in the pool may: one that has begun to wake keeps its Node. No request is atomic
   * with its proof, so one may land just after the machine was told to start, but never once its kubelet runs.
   */
  const mayLoseItsNode = (id: string, node) => {
    const { state, hibernated, launchTime } = aws.machine(id);
    const cordonedBy = truth.authors.get(node.metadata.uid).get("cordon");
    if (hibernated || world.kubeletOf.get(id).alive || cordonedBy === PERSON.username) return false;
    if (state === "stopped") return aws.stateOf(id)?.startsWith("Warmed:");
    return state !== "stopping" && isFresh(launchTime) && isFresh(truth.stoppedGoingAt.get(id));
  };

  byDrainer(KINDS.nodes, ({ type, object: node }) => {
    const id = instanceOf(node);
    const gone = ["shutting-down", "terminated"].includes(aws.machine(id).state);
    if (type === "DELETED" && !((gone || mayLoseItsNode(id, node)) && world.belongsHere(id)))
      violated(`Node ${node.metadata.name} was deleted`, id);
  });

  byDrainer(KINDS.pods, ({ object: pod, previous, cause }) => {
    const id = world.kubelets.of(pod.spec.nodeName).options.instanceId;
    const { name, labels, generateName } = pod.metadata;
    if (cause.verb === "patch" && labels[HASH]) {
      if (previous.metadata.labels[HASH] || !generateName.endsWith(`-${labels[HASH]}-`))
        truth.violated(INVARIANT, `Pod ${name} was changed, and not to give it its own hash back`);
      return;
    }
    const keepServing = truth.mayMissItsTags(id) ? "all" : undefined;
    if (cause.verb === "patch" && truth.replicas.controllerOf(pod) && !truth.replicas.mayRunTwice(pod, keepServing))
      truth.violated(INVARIANT, `Pod ${name} was made to run twice`);
    if (!mayDrain(id)) violated(`Pod ${pod.metadata.name} was made to leave`, id);
    if (isDaemonOrMirror(pod) && !isDaemonTarget(world, previous))
      truth.violated(INVARIANT, `Pod ${pod.metadata.name} belongs to its node, but was made to leave`);
  });

  byDrainer(KINDS.deployments, ({ object }) =>
    truth.violated(INVARIANT, `Deployment ${object.metadata.name} was changed`),
  );

  const mayReplace = (id: string) => {
    const { replaceUnhealthyAfter, onMaintenanceNotice, dryRun } = truth.settings;
    if (dryRun || !world.belongsHere(id)) return false;
    if (onMaintenanceNotice === "replace" && truth.noticedAt.has(id)) return true;
    if (onMaintenanceNotice !== "avoid" && aws.machine(id).scheduledEvents.length > 0) return true;
    const node = world.nodeOf(id);
    const changedAt = truth.readyChangedAt.get(id);
    if (node && isReady(node)) return replaceUnhealthyAfter !== undefined && isFresh(changedAt);
    // A node is called unready only some time after its kubelet fell silent, and times are cut to seconds.
    return truth.since(changedAt ?? aws.machine(id).launchTime) >= replaceUnhealthyAfter - MINUTE;
  };

  lambda.onAwsCall = (action, { InstanceId: id, AutoScalingGroupName: group, LifecycleHookName: hook }) => {
    if (hook && !world.isOurs({ hook, group }))
      truth.violated(INVARIANT, `${action} for ${hook} of ${group}, which is not ours`);
    if (action === "autoscaling:SetInstanceHealth" && !mayReplace(id)) violated("It was called unhealthy", id);
    if (action === "autoscaling:CancelInstanceRefresh" && (world.groups.get(group).foreign || truth.settings.dryRun)) {
      truth.violated(INVARIANT, `The refresh of ${group} was cancelled`);
    }
  };
}
