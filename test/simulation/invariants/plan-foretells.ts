import { SECOND } from "../../../src/base/clock.ts";
import type { LifecycleAction } from "../../sandbox/aws/model.ts";
import { KINDS } from "../../sandbox/memory/kinds.ts";
import { sessionIn } from "../session.ts";
import { DRAINER } from "../world.ts";
import { isLeaving, ownerKindOf, realTimesOf, workloadOf } from "./pods.ts";
import { serves } from "./replicas.ts";
import type { Truth } from "./truth.ts";

const INVARIANT = "12 (plan foretells the drain)";
const PROMPT_MS = 10 * SECOND;

/** In a cluster where nothing else changes, the first instance's drain does what `plan` said just before it. */
export function planForetells(truth: Truth) {
  const { world, lambda, replicas } = truth;
  const { aws, cluster, clock } = world;
  if (!world.plan.foretold) return;
  const [id] = world.kubeletOf.keys();
  const { name: nodeName } = world.kubeletOf.get(id).options;
  const pods = cluster.store.all(KINDS.pods, ({ spec }) => spec.nodeName === nodeName);
  const takenAt = new Map<string, number>();
  const wentDark = new Set<string>();
  const violated = (said: string, done: string) => truth.violated(INVARIANT, `It said ${said}, but ${done}`);
  let answer: { nodes; darkWorkloads };
  sessionIn(world, lambda)
    .source.plan({ instanceId: id })
    .then(
      (given) => (answer = given),
      (error) => violated("nothing", `failed: ${error.stack}`),
    );

  cluster.store.listen(KINDS.pods, ({ object: pod, previous, cause }) => {
    if (cause?.user !== DRAINER || !isLeaving(pod) || isLeaving(previous)) return;
    takenAt.set(pod.metadata.uid, truth.now);
    if (serves(previous) && !replicas.of(pod).some(serves)) wentDark.add(workloadOf(pod));
  });

  const judgePod = (pod, planned, { startedAt }: LifecycleAction, isStuck: boolean) => {
    const { name, uid } = pod.metadata;
    if (world.kubelets.runs.some((run) => run.uid === uid && run.end === "finished")) return;
    if (!planned) return violated(`nothing of pod ${name}`, "it ran there");
    const { action, latestStartSeconds, budgets } = planned;
    const said = `"${action}" of pod ${name}`;
    if (action === "leave" ? takenAt.has(uid) : !takenAt.has(uid) && !isStuck)
      return violated(said, takenAt.has(uid) ? "it was evicted" : "it was left");
    // A pod that is left to finish may get its successor first when its time is up.
    const isForetoldStuck = isStuck && planned.blocker;
    if (
      action !== "defer" &&
      !isForetoldStuck &&
      (action === "replace-first") !== truth.detached.has(uid) &&
      takenAt.has(uid)
    )
      return violated(said, `its successor started ${truth.detached.has(uid) ? "first" : "after it"}`);
    const offMs = takenAt.get(uid) - startedAt - latestStartSeconds * SECOND;
    if (latestStartSeconds === null || budgets.length > 0) return;
    if (offMs > PROMPT_MS || (action === "defer" && offMs < -PROMPT_MS && !replicas.controllerOf(pod)))
      violated(`that pod ${name} goes by ${latestStartSeconds} s`, `it went ${offMs / SECOND} s from that`);
  };

  const judge = (action: LifecycleAction) => {
    const [node] = answer.nodes;
    const plannedFor = ({ metadata }) =>
      node.pods.find(({ namespace, name }) => namespace === metadata.namespace && name === metadata.name);
    const isStuck = action.result === "ABANDON" || truth.deletedIn.has(action);
    const lacksRoom = node.pods.some(({ fits }) => fits === false);
    // It cannot know how much of their grace periods the pods in a row will use.
    const rowMs = (pod) =>
      pods.reduce(
        (ms, other) => ms + (workloadOf(other) === workloadOf(pod) ? realTimesOf(truth, other).moveMs : 0),
        0,
      );
    // Nor that a finalizer will keep a StatefulSet's pod, and with it its name.
    const keepsName = (pod) => pod.metadata.finalizers && ownerKindOf(pod) === "StatefulSet";
    // Pods that are left to finish may be so for half of the drain, which leaves their row the other half.
    const timeFor = (pod) => truth.settings.drainTimeout / (plannedFor(pod)?.action === "defer" ? 2 : 1);
    const isTooSlow = pods.some((pod) => rowMs(pod) > timeFor(pod) || keepsName(pod));
    if (isStuck ? node.verdict === "clear" && !lacksRoom && !isTooSlow : node.verdict === "never")
      return violated(`"${node.verdict}"`, isStuck ? "a pod was held to the end" : "every pod left in good order");
    for (const pod of pods) judgePod(pod, plannedFor(pod), action, isStuck);
    if (isStuck) return;
    for (const pod of pods.filter((each) => replicas.controllerOf(each))) {
      const workload = workloadOf(pod);
      const warned = answer.darkWorkloads.some(({ namespace, name }) => `${namespace}/${name}` === workload);
      // Successors that came through the cordon go down with the machine.
      const goesWithNode = replicas.of(pod).every((each) => !serves(each) || each.spec.nodeName === nodeName);
      if (warned !== wentDark.has(workload) && !(warned && goesWithNode))
        violated(`that ${workload} ${warned ? "goes down" : "stays up"}`, `it did not`);
      const allFit = pods.every((other) => workloadOf(other) !== workload || plannedFor(other)?.fits);
      if (allFit && replicas.of(pod).some(({ spec }) => !spec.nodeName) && !pendingAtFirst.has(workload))
        violated(`that the pods of ${workload} fit elsewhere`, "one is Pending");
    }
  };
  const pendingAtFirst = new Set(cluster.store.all(KINDS.pods, ({ spec }) => !spec.nodeName).map(workloadOf));

  aws.onAction((action) => {
    if (action.instanceId === id && action.endedAt !== undefined && world.isOurs(action))
      clock.after(2 * SECOND, () => judge(action));
  });
}
