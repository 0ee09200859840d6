import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE } from "../../src/base/clock.ts";
import { AS_AWS } from "../sandbox/aws/limits.ts";
import { startControlPlane } from "../sandbox/control-plane.ts";
import { nodeObject } from "../sandbox/kubelet/node.ts";
import { apply, objectPath } from "../sandbox/manifests.ts";
import { FUNCTION_KEY, type Instance, type Sandbox, startSandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/until.ts";
import { pod } from "../sandbox/workloads.ts";
import { Chance } from "../simulation/chance.ts";

export const PATIENCE = 10 * MINUTE;

/** A sandbox on a real control plane of its own. */
export async function onStage({ controllers = true, ...options }, work: (sandbox: Sandbox) => Promise<unknown>) {
  const cluster = await startControlPlane({ controllers });
  try {
    const sandbox = await startSandbox({ cluster, ...options });
    try {
      return await work(sandbox);
    } finally {
      await sandbox.close();
    }
  } finally {
    await cluster.stop();
  }
}

/** Lambda gives a whole processor at 1,769 MB. */
const SHARE_AT_256_MB = 256 / 1769;

/** From now on AWS is as slow and as limited as the real one. */
export function limitAws({ aws }: Sandbox) {
  const chance = new Chance(1, 1);
  aws.setLatency(() => chance.between(...AS_AWS.latencyMs));
  for (const [service, bucket] of Object.entries(AS_AWS.throttle)) aws.setThrottle(service, bucket);
}

/** The same, and the function has a seventh of a processor. */
export function asOnLambda(sandbox: Sandbox) {
  limitAws(sandbox);
  sandbox.fn.processorShare = SHARE_AT_256_MB;
}

export async function inParallel(items, work, width = 16) {
  const queue = items.values();
  const worker = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

export const podsOn = (sandbox: Sandbox, node: string) => [...sandbox.kubelets.podsOf(node).values()];
export const podIsReady = ({ status }) =>
  status.conditions?.some(({ type, status }) => type === "Ready" && status === "True");

export const untilReady = (sandbox: Sandbox, instances: Instance[], count: number) =>
  until(
    `${count} pods are Ready`,
    () => instances.flatMap(({ node }) => podsOn(sandbox, node)).filter(podIsReady).length === count,
    PATIENCE,
  );

/** Removes a round's workloads and machines, so that the next round starts on a quiet, empty cluster. */
export async function clear(sandbox: Sandbox, group: string, objects: object[], instances: Instance[]) {
  for (const object of objects) await sandbox.kube.delete(objectPath(object));
  await until("the pods are gone", async () => (await sandbox.kube.list("/api/v1/pods", { limit: "1" })).length === 0);
  await sandbox.fn.idle();
  sandbox.aws.removeGroup(group);
  for (const { node } of instances) await sandbox.kube.delete(`/api/v1/nodes/${node}`);
}

/** Waits for the instance's newest action to end. Anything but the function's CONTINUE spoils the measurement. */
export async function completion(sandbox: Sandbox, id: string) {
  const action = sandbox.aws.actionsOf(id).at(-1);
  await until(`the hook of ${id} has ended`, () => action.endedAt, PATIENCE);
  if (action.caller !== FUNCTION_KEY || action.result !== "CONTINUE") {
    throw new Error(`The hook of ${id} ended with ${action.result} by ${action.endedBy}`);
  }
  return action;
}

/** One scale-in: the time from the event to CompleteLifecycleAction, and the invocation's own measures. */
export async function scaleIn(sandbox: Sandbox, { id, node }: Instance) {
  sandbox.aws.terminate(id);
  const invocation = sandbox.fn.invocations.at(-1);
  const { startedAt, endedAt } = await completion(sandbox, id);
  const late = sandbox.kubelets.runs.filter(
    (run) => run.node === node && !(run.end === "stopped" && run.endedAt <= endedAt),
  );
  if (late.length > 0) throw new Error(`${late.length} pods had not stopped when the hook of ${id} was completed`);
  return { ms: endedAt - startedAt, ...(await invocation.done) };
}

/** The audited Kubernetes requests since the last call. The API server logs a request just after it answers. */
export async function takeRequests(sandbox: Sandbox) {
  await sleep(200);
  return sandbox.cluster.takeAudit();
}

// With no controllers running, nothing else takes off the taint that every new Node gets.
const untaint = (sandbox: Sandbox, node: string) =>
  sandbox.kube.patch(`/api/v1/nodes/${node}`, { spec: { taints: null } });

/** For a stage without controllers: live nodes, each with pods bound straight to it. */
export async function addBusyNodes(
  sandbox: Sandbox,
  group: string,
  count: number,
  podsEach: number,
  bootstrap = {},
  podOptions = {},
) {
  const instances = Array.from({ length: count }, () => sandbox.seed(group, {}, { images: 50, ...bootstrap }));
  await inParallel(instances, async ({ id, node }) => {
    await until(`${node} has joined`, () => untaint(sandbox, node));
    const options = { stopMs: 500, ...podOptions, spec: { nodeName: node, ...podOptions.spec } };
    await apply(
      sandbox.kube,
      Array.from({ length: podsEach }, (_, index) => pod(`${id}-${index}`, options)),
    );
  });
  await untilReady(sandbox, instances, count * podsEach);
  return instances;
}

/** For a stage without controllers: Ready Nodes of full size with no kubelet behind them, spread over the groups. */
export async function addQuietNodes(sandbox: Sandbox, groups: string[], count: number) {
  const instances = Array.from({ length: count }, (_, index) =>
    sandbox.seed(groups[index % groups.length], {}, { joinMs: Infinity, images: 50 }),
  );
  await inParallel(instances, async ({ node, kubelet }) => {
    await sandbox.kube.create("/api/v1/nodes", nodeObject(kubelet.options, { now: Date.now(), ready: true, boot: 1 }));
    await untaint(sandbox, node);
  });
  return instances.map(({ node }) => node);
}
