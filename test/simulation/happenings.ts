import { HOUR, MINUTE, SECOND } from "../../src/base/clock.ts";
import { kubeTime, microTime } from "../sandbox/client.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import { EXCLUDED } from "./cloud.ts";
import { AUTOSCALER, PERSON, type World } from "./world.ts";

const RUNTIME_DOWN = {
  type: "Ready",
  status: "False",
  reason: "KubeletNotReady",
  message: "[container runtime is down, PLEG is not healthy: pleg was last seen active 1h0m0s ago; threshold is 3m0s]",
};

/** A step of the story: `group` and `instance` are positions, counted round. */
const groupOf = (world: World, { group = 0 }) => world.aws.group([...world.groups.keys()][group % world.groups.size]);

/** Gives `act` one of the group's instances in service. Does nothing if there is none. */
const toAnInstance = (act: (world: World, id: string, step) => unknown) => (world: World, step) => {
  const serving = world.aws
    .instancesOf(groupOf(world, step).name, "InService")
    .filter(({ state }) => state === "running");
  const id = serving[(step.instance ?? 0) % serving.length]?.id;
  if (id) act(world, id, step);
  return id;
};

const toANode = (act: (world: World, node, id: string) => unknown) =>
  toAnInstance((world, id) => world.nodeOf(id) && act(world, world.nodeOf(id), id));

const toAGroup = (act: (world: World, group, step) => unknown) => (world: World, step) => {
  const group = groupOf(world, step);
  try {
    act(world, group, step);
    return group.name;
  } catch (error) {
    // Auto Scaling refused, say a second refresh.
    if (!error.$metadata) throw error;
  }
};

function scaleIn({ aws }: World, id: string) {
  // With nothing desired any more, the group is about to take the instance out by itself.
  if (aws.group(aws.machine(id).group).desired > 0) aws.scaleIn(id);
}

export const withTaint = ({ spec: { taints = [] } }, key: string, effect = "NoSchedule", value?: string) => [
  ...taints.filter((taint) => taint.key !== key),
  { key, effect, ...(value && { value }) },
];

/** What a story is made of. Each returns what it happened to, or nothing if it could not happen. */
export const HAPPENINGS = {
  "scale in": toAnInstance(scaleIn),
  "scale out": toAGroup(({ aws }, { name }) => aws.scaleOut(name)),
  "scale to zero": toAGroup(({ aws }, { name }) => aws.setDesired(name, 0)),
  replace: toAnInstance(({ aws }, id) => aws.terminate(id, { decrement: false })),
  "autoscaler scales in": toANode((world, node, id) => {
    const taints = withTaint(
      node,
      "ToBeDeletedByClusterAutoscaler",
      "NoSchedule",
      `${Math.floor(world.clock.now() / 1000)}`,
    );
    world.patchNode(AUTOSCALER, node, { spec: { unschedulable: true, taints } });
    scaleIn(world, id);
  }),
  "grow the pool": toAGroup(
    ({ aws }, { name, warmPool }) => warmPool && aws.setWarmPool(name, { maxPrepared: warmPool.maxPrepared + 1 }),
  ),
  "empty the pool": toAGroup(({ aws }, { name, warmPool }) => warmPool && aws.setWarmPool(name, { maxPrepared: 0 })),
  "replace a root volume": toAnInstance(({ aws }, id) => aws.replaceRootVolume(id)),
  standby: toAnInstance(({ aws }, id) =>
    aws.perform("autoscaling:EnterStandby", {
      AutoScalingGroupName: aws.machine(id).group,
      InstanceIds: [id],
      ShouldDecrementDesiredCapacity: false,
    }),
  ),

  refresh: toAGroup(({ aws }, { name }, { preferences = { MinHealthyPercentage: 100, MaxHealthyPercentage: 150 } }) => {
    aws.newTemplateVersion(name);
    aws.startRefresh(name, { Preferences: preferences });
  }),
  "refresh that rolls back": toAGroup(({ aws }, { name }, { preferences }) => {
    const LaunchTemplate = { LaunchTemplateName: name, Version: `${aws.newTemplateVersion(name, { use: false })}` };
    aws.startRefresh(name, {
      Preferences: { ...preferences, AutoRollback: true },
      DesiredConfiguration: { LaunchTemplate },
    });
  }),
  "cancel the refresh": toAGroup(({ aws }, { name }) =>
    aws.perform("autoscaling:CancelInstanceRefresh", { AutoScalingGroupName: name }),
  ),
  "bad image": (world: World, { flaw = "never joins" }) => {
    world.badImage = flaw;
    return flaw;
  },
  "image is mended": (world: World) => {
    const flaw = world.badImage;
    world.badImage = undefined;
    return flaw;
  },
  "new template version": toAGroup(({ aws }, { name }) => aws.newTemplateVersion(name)),
  /** A Ready pod fails its probe and passes it again, over and over. */
  "replica flaps": toAnInstance(({ kubeletOf, kubelets, clock }, id, { forMs = 5 * MINUTE, everyMs = 25 * SECOND }) => {
    const isServing = ({ ready, owner }) => ready && /^(Replica|Stateful|Broker)/.test(owner);
    const run = kubeletOf.get(id).running().find(isServing);
    const until = clock.now() + forMs;
    const flap = () => {
      if (run.end || (run.ready && clock.now() >= until)) return;
      kubelets.setReady(run, !run.ready);
      clock.after(everyMs, flap);
    };
    if (run) flap();
  }),

  "Spot interruption": toAnInstance(({ aws }, id) => aws.machine(id).spot && aws.interruptSpot(id)),
  "false Spot warning": toAnInstance(({ aws }, id) => aws.interruptSpot(id, { dies: false })),
  "rebalance advice": toAnInstance(({ aws }, id) => aws.recommendRebalance(id)),
  "scheduled maintenance": toAnInstance(({ aws, clock }, id, { forMs = 3 * MINUTE }) => {
    aws.scheduleMaintenance([id]);
    clock.after(forMs, () => aws.endMaintenance(id));
  }),

  "kubelet dies": toAnInstance((world, id) => world.killKubelet(id)),
  /** The kubelet reports on, but can stop no pod. The cluster has it that this began `agoMs` ago. */
  "container runtime is down": toAnInstance((world, id, { agoMs = HOUR }) => {
    const { cluster, clock } = world;
    const kubelet = world.kubeletOf.get(id);
    if (!kubelet.alive) return;
    const { machine } = kubelet;
    const lastTransitionTime = kubeTime(clock.now() - agoMs);
    world.killKubelet(id);
    const report = () => {
      const node = world.nodeOf(id);
      if (!node || kubelet.alive) return;
      const lastHeartbeatTime = kubeTime(clock.now());
      const down = { ...RUNTIME_DOWN, lastTransitionTime, lastHeartbeatTime };
      const conditions = node.status.conditions.map((each) => (each.type === "Ready" ? down : each));
      cluster.registry.setStatus(KINDS.nodes, node, { ...node.status, conditions });
      const lease = cluster.store.get(KINDS.leases, node.metadata.name, "kube-node-lease");
      if (lease) cluster.registry.patch(KINDS.leases, lease, { spec: { renewTime: microTime(clock.now()) } });
      machine.after(30 * SECOND, report);
    };
    report();
  }),
  "machine vanishes": toAnInstance(({ aws, chance }, id) =>
    aws.makeGhost(id, chance.pick(["shutting-down", "terminated", "unknown"] as const), { noticed: true }),
  ),
  "person cordons": toANode((world, node) => world.patchNode(PERSON, node, { spec: { unschedulable: true } })),
  "person marks": toANode((world, node) =>
    world.patchNode(PERSON, node, {
      metadata: { labels: { [EXCLUDED]: "true" }, annotations: { "example.com/note": "mine" } },
      spec: { taints: withTaint(node, "example.com/reserved", "PreferNoSchedule") },
    }),
  ),
  "budgets are lifted": ({ cluster: { store, registry } }: World) => {
    for (const budget of store.all(KINDS.budgets)) registry.delete(KINDS.budgets, budget);
    return "everywhere";
  },
  "namespace is deleted": ({ cluster: { store, registry } }: World) =>
    registry.delete(
      KINDS.namespaces,
      store.get(KINDS.namespaces, "app-1") ?? registry.create(KINDS.namespaces, { metadata: { name: "app-1" } }),
    ).metadata.name,

  "cluster is away": (world: World, { how = "refused", forMs }) => {
    if (world.outage) return undefined;
    world.outage = how;
    world.outageBeganAt = world.clock.now();
    world.cluster.restart();
    world.clock.after(forMs, () => {
      world.outage = undefined;
      world.outageEndedAt = world.clock.now();
      world.note?.("story", "cluster is back");
    });
    return `${how}, for ${forMs / SECOND} s`;
  },
  "API server restarts": ({ cluster }: World) => {
    cluster.restart();
    return "every watch has expired";
  },

  /** A real event from earlier is delivered again. */
  "replayed event": ({ aws, chance }: World) => {
    const action = chance.pick(aws.actions.filter(({ event }) => event));
    if (action) aws.account.tell("event", action.event);
    return action?.instanceId;
  },
  /** Someone pastes a sample event with the id of an instance in service. */
  "pasted event": toAnInstance(({ aws }, id) =>
    aws.account.emit("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", [], {
      LifecycleActionToken: "87654321-4321-4321-4321-210987654321",
      AutoScalingGroupName: aws.machine(id).group,
      LifecycleHookName: "node-drainer-terminate",
      EC2InstanceId: id,
      LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
    }),
  ),
};

export function tellStory(world: World) {
  for (const step of world.plan.story) {
    world.clock.after(step.at, () => {
      const subject = HAPPENINGS[step.what](world, step);
      if (subject) world.note?.("story", `${step.what}: ${subject}`);
    });
  }
}
