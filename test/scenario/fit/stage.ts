import type { Client } from "../../sandbox/client.ts";
import { until } from "../../sandbox/until.ts";
import { claimedVolume, mounting } from "../../sandbox/workloads.ts";
import { NAMESPACES } from "./cases.ts";

const NOW = { gracePeriodSeconds: 0 };
const podsIn = (namespace: string) => `/api/v1/namespaces/${namespace}/pods`;
const claimsIn = (namespace: string) => `/api/v1/namespaces/${namespace}/persistentvolumeclaims`;

/** Sets a case up on a real control plane, and asks its scheduler. No kubelet runs. */
export class Stage {
  private readonly kube: Client;
  private serial = 0;

  constructor(kube: Client) {
    this.kube = kube;
  }

  async open() {
    for (const name of NAMESPACES) await this.kube.createIfAbsent("/api/v1/namespaces", { metadata: { name } });
    await this.kube.createIfAbsent("/apis/node.k8s.io/v1/runtimeclasses", {
      metadata: { name: "with-overhead" },
      handler: "sandboxed",
      overhead: { podFixed: { cpu: "400m", memory: "600Mi" } },
    });
  }

  async set({ staying, planned, residents, movers }) {
    await Promise.all([...staying, ...planned].map((node) => this.addNode(node)));
    await Promise.all(movers.filter(({ volume }) => volume).map((mover) => this.addVolume(mover)));
    await Promise.all(
      [...residents, ...movers].map(async (pod) => {
        const at = await this.addPod(pod, pod.name, pod.node);
        if (pod.ended) await this.kube.patch(`${at}/status`, { status: { phase: "Succeeded" } });
      }),
    );
  }

  async takeAway({ planned, movers }) {
    await Promise.all(movers.map(({ namespace, name }) => this.kube.delete(`${podsIn(namespace)}/${name}`, NOW)));
    await Promise.all(planned.map(({ name }) => this.kube.delete(`/api/v1/nodes/${name}`)));
    await this.schedulerHasCaughtUp();
  }

  /** Whether the scheduler finds a node for a pod like this one. The pod stays until `remove` is called. */
  async offer(mover) {
    const at = await this.addPod(mover, `${mover.name}-again-${++this.serial}`);
    const pod = await until(`the scheduler has looked at ${at}`, async () => {
      const pod = await this.kube.get(at);
      return pod.status.conditions?.some(({ type }) => type === "PodScheduled") && pod;
    });
    return {
      placed: !!pod.spec.nodeName,
      message: pod.status.conditions[0].message,
      remove: () => this.kube.delete(at, NOW),
    };
  }

  async clear() {
    const own = NAMESPACES.flatMap((namespace) => [podsIn(namespace), claimsIn(namespace)]);
    await Promise.all(own.map((collection) => this.kube.delete(collection, NOW)));
    await Promise.all(["nodes", "persistentvolumes"].map((plural) => this.kube.delete(`/api/v1/${plural}`, NOW)));
  }

  /** It learns of each kind in order, so once it has placed the newest pod, volume and node, it knows all the rest. */
  async schedulerHasCaughtUp() {
    const name = `probe-${++this.serial}`;
    const labels = { probe: name };
    const containers = [{ name: "main", image: "registry.example.com/probe:1" }];
    const probe = { name, namespace: "default", volume: {}, spec: { containers, nodeSelector: labels } };
    await this.addVolume(probe);
    await this.addNode({ name, labels, taints: [], allocatable: { pods: "1" } });
    const at = await this.addPod(probe, name);
    await until("the scheduler has placed the probe", async () => (await this.kube.get(at)).spec.nodeName);
    await this.kube.delete(`${claimsIn("default")}/${name}`);
  }

  private async addNode({ name, labels, taints, allocatable, cordoned = false }) {
    const conditions = [{ type: "Ready", status: "True", lastHeartbeatTime: new Date().toISOString() }];
    await this.kube.create("/api/v1/nodes", {
      metadata: { name, labels },
      spec: { unschedulable: cordoned },
      status: { allocatable, capacity: allocatable, conditions },
    });
    // A new node is tainted as not ready, whatever it says.
    await this.kube.patch(`/api/v1/nodes/${name}`, { spec: { taints } });
  }

  private async addVolume({ name, namespace, volume: { labels, nodeAffinity } }) {
    const [volume, claim] = claimedVolume(name, { namespace });
    const { metadata, spec } = volume;
    await this.kube.create("/api/v1/persistentvolumes", {
      metadata: { ...metadata, labels },
      spec: { ...spec, nodeAffinity },
    });
    await this.kube.create(claimsIn(namespace), claim);
  }

  private async addPod({ name: claim, namespace, labels, spec, volume }, name: string, nodeName?: string) {
    const pod = { metadata: { name, labels }, spec: { ...spec, nodeName, ...(volume && mounting(claim)) } };
    await this.kube.create(podsIn(namespace), pod);
    return `${podsIn(namespace)}/${name}`;
  }
}
