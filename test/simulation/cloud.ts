import { SECOND } from "../../src/base/clock.ts";
import { isReady } from "../sandbox/memory/eviction.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import { CLUSTER } from "./plan.ts";
import type { World } from "./world.ts";

export const EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers";
const SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown";

const instanceOf = (node): string => node.spec.providerID.split("/").at(-1);

/** Deletes a Node that is not Ready once its machine is terminated, and taints it while its machine is stopped. */
export function runCloudController(world: World) {
  const { cluster, aws, clock } = world;
  const sync = (id: string) => {
    const node = world.nodeOf(id);
    if (!node) return;
    const { state } = aws.machine(id);
    if (!isReady(node) && state === "terminated") return cluster.registry.delete(KINDS.nodes, node);
    const { taints = [] } = node.spec;
    const others = taints.filter(({ key }) => key !== SHUTDOWN);
    const tainted = others.length < taints.length;
    const setTaints = (all) => cluster.registry.patch(KINDS.nodes, node, { spec: { taints: all } });
    if (tainted && isReady(node)) setTaints(others);
    if (!tainted && !isReady(node) && state === "stopped")
      setTaints([...others, { key: SHUTDOWN, effect: "NoSchedule" }]);
  };
  const look = (id: string) => clock.after(world.chance.between(1, 5 * SECOND), () => sync(id));
  cluster.store.listen(KINDS.nodes, ({ object, previous }) => {
    if (previous && isReady(object) !== isReady(previous)) look(instanceOf(object));
  });
  aws.onEvent(({ detail }) => detail.state && look(detail["instance-id"] as string));
}

/** Keeps a target group to the Ready nodes that are not excluded, as the AWS Load Balancer Controller does. */
export function runLoadBalancerController(world: World): string {
  const { cluster, aws, clock } = world;
  const tags = { "elbv2.k8s.aws/cluster": CLUSTER };
  const arn = aws.addTargetGroup({ name: "service", tags, drainSeconds: world.plan.loadBalancerSeconds });
  const serves = (node) => node !== undefined && isReady(node) && node.metadata.labels[EXCLUDED] === undefined;
  cluster.store.listen(KINDS.nodes, ({ type, object, previous }) => {
    if (type !== "DELETED" && serves(object) === serves(previous)) return;
    const Id = instanceOf(object);
    clock.after(world.chance.between(100, 3 * SECOND), () => {
      const action = serves(world.nodeOf(Id)) ? "RegisterTargets" : "DeregisterTargets";
      aws.perform(`elasticloadbalancing:${action}`, { TargetGroupArn: arn, Targets: [{ Id }] });
    });
  });
  return arn;
}
