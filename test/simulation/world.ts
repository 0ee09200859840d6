import { readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import { SECOND } from "../../src/base/clock.ts";
import { Autoscaler } from "../sandbox/autoscaler/autoscaler.ts";
import { AwsModel, LAUNCH_HOOK, type LifecycleAction, TERMINATE_HOOK } from "../sandbox/aws/model.ts";
import { settleTargets } from "../sandbox/aws/targets.ts";
import { Client } from "../sandbox/client.ts";
import { type Kubelet, Kubelets } from "../sandbox/kubelet.ts";
import { VirtualClock } from "../sandbox/memory/clock.ts";
import { MemoryCluster } from "../sandbox/memory/cluster.ts";
import { KINDS, pathOf } from "../sandbox/memory/kinds.ts";
import { Chance } from "./chance.ts";
import { runCloudController, runLoadBalancerController } from "./cloud.ts";
import { CLUSTER, type GroupPlan, type Plan } from "./plan.ts";
import { deploy, FAILING_FOR_MS, settle, timeToStart } from "./workloads.ts";

const manifest = (name: string) =>
  parseAllDocuments(readFileSync(new URL(`../../infra/kubernetes/${name}`, import.meta.url), "utf8")).map((part) =>
    part.toJS(),
  );
const RBAC = manifest("rbac.yaml");
const RBAC_REPLACE_FIRST = manifest("rbac-replace-first.yaml");
const KIND_NAMED = new Map(Object.values(KINDS).map((kind) => [kind.kind, kind]));

export const DRAINER = { username: "drainer", groups: ["node-drainer"], agent: "node-drainer" };
export const PERSON = { username: "person", groups: ["system:masters"], agent: "kubectl" };
export const COMMAND = { ...PERSON, agent: "node-drainer" };
export const AUTOSCALER = { username: "autoscaler", groups: ["system:masters"], agent: "cluster-autoscaler" };
export const STARTUP_TAINT = "ebs.csi.aws.com/agent-not-ready";

export const instanceOf = (node): string => node.spec.providerID.slice(node.spec.providerID.lastIndexOf("/") + 1);

/** An account and a cluster as a plan describes them: everything but the function. */
export class World {
  plan: Plan;
  clock = new VirtualClock();
  chance: Chance;
  cluster: MemoryCluster;
  aws: AwsModel;
  kubelets: Kubelets;
  kubeletOf = new Map<string, Kubelet>();
  groups = new Map<string, GroupPlan>();
  targetGroup: string | undefined;
  autoscaler: Autoscaler | undefined;
  /** What is wrong with the machines that boot now. */
  badImage: "never joins" | "never gets Ready" | "breaks pods" | undefined;
  /** Instances whose kubelet or Node was taken away, which the cluster shows only later, or never. */
  sabotaged = new Set<string>();
  /** How the function's requests to the cluster fail now. */
  outage: "refused" | "silent" | "503" | "401" | undefined;
  outageBeganAt: number | undefined;
  outageEndedAt: number | undefined;
  /** When the function sent the call that arrived last. */
  callSentAt: number | undefined;
  /** Takes a line for the timeline, if one is kept. */
  note: ((who: string, what: string) => void) | undefined;
  /** The plan's commands that have not ended. */
  commandsToCome = 0;
  startedAt = this.clock.now();
  calmAt = Number.POSITIVE_INFINITY;

  constructor(plan: Plan) {
    const { clock } = this;
    this.plan = plan;
    this.chance = new Chance(plan.seed, 1);
    const lagMs = () => plan.controllerLagMs ?? (this.chance.happens(0.9) ? 5 : this.chance.between(10, 400));
    this.cluster = new MemoryCluster({
      clock,
      lagMs,
      largestPage: plan.largestPage,
      minor: plan.kubernetesMinor,
      freeze: false,
    });
    this.aws = new AwsModel({ clock, quirks: plan.quirks });
    this.kubelets = new Kubelets({ transport: this.cluster, clock, podStartMs: 2 * SECOND, podStopMs: SECOND });
    this.aws.onMachine((change) => this.followMachine(change));
    if (plan.cloudController) runCloudController(this);
    if (plan.loadBalancerSeconds !== undefined) this.targetGroup = runLoadBalancerController(this);
  }

  /** Brings the first instances and the workloads up. The plan's times count from the end of this. */
  async build() {
    const { plan, aws, cluster, clock } = this;
    for (const object of [...RBAC, ...(plan.mayReplaceFirst ? RBAC_REPLACE_FIRST : [])]) {
      if (plan.kubernetesMinor < 30 && object.kind.startsWith("ValidatingAdmissionPolicy")) continue;
      cluster.registry.create(KIND_NAMED.get(object.kind), object);
    }
    for (const [index, group] of plan.groups.entries()) {
      const { size, pooled = 0, foreign, name = `group-${index + 1}`, hooks = [TERMINATE_HOOK, LAUNCH_HOOK] } = group;
      const drainSeconds = group.deregistrationSeconds;
      this.groups.set(name, group);
      const tags = { [`kubernetes.io/cluster/${foreign ? "another" : CLUSTER}`]: "owned" };
      for (const [key, value] of Object.entries(group.policy ?? {})) tags[`node-drainer:${key}`] = value;
      aws.addGroup({
        ...group,
        name,
        hooks,
        ...(drainSeconds && { targetGroupArns: [aws.addTargetGroup({ name, drainSeconds })] }),
        tags,
        warmPool: group.warmPool && { maxPrepared: size + pooled, ...group.warmPool },
      });
      for (let count = 0; count < size + pooled; count++) aws.seedInstance(name, { pooled: count >= size });
    }
    if (plan.namesake)
      aws.seedInstance(undefined, { privateIp: aws.instancesOf([...this.groups.keys()][0])[0].privateIp });
    await clock.run(SECOND);
    for (const [index, workload] of plan.workloads.entries()) deploy(cluster, `app-${index + 1}`, workload);
    await clock.run(Math.max(2 * SECOND, ...plan.workloads.map(timeToStart)) + 2 * SECOND);
    for (const [index, workload] of plan.workloads.entries()) settle(cluster, `app-${index + 1}`, workload);
    if (plan.workloads.some(({ traits }) => traits?.includes("failingVersion"))) await clock.run(FAILING_FOR_MS);
    if (this.targetGroup) settleTargets(aws.account, this.targetGroup);
    if (plan.autoscaler) {
      const groups = [...this.groups].filter(([, { foreign }]) => !foreign).map(([name]) => name);
      this.autoscaler = new Autoscaler(new Client(cluster.as(AUTOSCALER), clock), aws, { groups, ...plan.autoscaler });
    }
    this.startedAt = clock.now();
    this.calmAt = this.startedAt + (plan.calmAfter ?? Math.max(0, ...plan.story.map(({ at }) => at)));
  }

  get calm() {
    return this.clock.now() > this.calmAt;
  }

  nodeOf(instanceId: string) {
    const node = this.cluster.store.get(KINDS.nodes, this.kubeletOf.get(instanceId)?.options.name);
    return node && instanceOf(node) === instanceId ? node : undefined;
  }

  belongsHere(instanceId: string) {
    const group = this.groups.get(this.aws.machine(instanceId).group);
    return group !== undefined && !group.foreign;
  }

  isOurs = ({ hook, group }: LifecycleAction) => hook.startsWith("node-drainer") && !this.groups.get(group).foreign;

  killKubelet(instanceId: string) {
    this.sabotaged.add(instanceId);
    this.kubeletOf.get(instanceId)?.die();
  }

  patchNode(user, node, patch) {
    const path = pathOf(KINDS.nodes, undefined, node.metadata.name);
    return this.cluster.serve({ method: "PATCH", path, body: patch, timeoutMs: SECOND }, user);
  }

  private followMachine({ kind, machine, seeded }) {
    const group = this.groups.get(machine.group);
    const warming = machine.targetState.startsWith("Warmed:");
    if (!this.kubeletOf.has(machine.id)) {
      const naming = group && this.plan.namesake && this.kubeletOf.size === 0 ? "custom" : (group?.naming ?? "dns");
      const name = { dns: machine.privateDnsName, id: machine.id, custom: `worker-${machine.order}` }[naming];
      const startupTaints = group?.startupTaint ? [STARTUP_TAINT] : [];
      this.kubeletOf.set(
        machine.id,
        this.kubelets.add({
          name,
          instanceId: machine.id,
          zone: machine.zone,
          startupTaints,
          images: 0,
          kubeletVersion: this.plan.kubernetesMinor && `v1.${this.plan.kubernetesMinor}.1`,
        }),
      );
    }
    const kubelet = this.kubeletOf.get(machine.id);
    if (kind === "stop" || kind === "terminate") return kubelet.stop();
    if (kind === "hibernate") return kubelet.hibernate();
    const flaw = seeded || this.calm ? undefined : this.badImage;
    const delay = (most: number) => (seeded ? 0 : this.chance.between(1, most * SECOND));
    const staysOut = flaw === "never joins" || (warming && (seeded || !group.joinsWhileWarming));
    Object.assign(kubelet.options, {
      joinMs: staysOut ? Number.POSITIVE_INFINITY : delay(30),
      readyMs: flaw === "never gets Ready" ? Number.POSITIVE_INFINITY : delay(15),
      startupTaintsMs: delay(10),
      breaksPods: flaw === "breaks pods",
    });
    if (kind === "promote") kubelet.machine.after(kubelet.options.joinMs, () => kubelet.join());
    else kubelet[kind]();
  }
}
