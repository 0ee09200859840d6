import { startMemoryPlane } from "../../sandbox/memory-plane.ts";
import { startSandbox } from "../../sandbox/sandbox.ts";
import { megabytes, seconds } from "../report.ts";

const PODS_EACH = 30;
const REPLICAS = 10;
const HOSTNAME = "kubernetes.io/hostname";
const READY = [{ type: "Ready", status: "True" }];

const several = (count: number, make) => Array.from({ length: count }, (_, index) => make(index));
const labelsLike = (count: number, prefix: string) =>
  Object.fromEntries(several(count, (index) => [`${prefix}.example.com/label-${index}`, `value-${index}`]));
const IMAGES = several(50, (index) => ({ names: [`registry.example.com/app-${index}@sha256:${"0".repeat(64)}`] }));
const ENV = several(40, (index) => ({
  name: `SETTING_NUMBER_${index}`,
  value: `https://service-${index}.example.com`,
}));
const FIELDS = Object.fromEntries(ENV.map(({ name }) => [`k:{"name":"${name}"}`, { ".": {}, "f:value": {} }]));

const aNode = (index: number) => ({
  metadata: { name: `n${index}`, uid: `n${index}`, labels: { [HOSTNAME]: `n${index}`, ...labelsLike(20, "node") } },
  status: { allocatable: { cpu: "8", memory: "32Gi", pods: "58" }, conditions: READY, images: IMAGES },
});

/** Each Deployment's replicas must be on different nodes, and a node has room for two more pods. */
function aPod(index: number, nodes: number) {
  const app = `app-${Math.floor(index / REPLICAS)}`;
  const apart = [{ topologyKey: HOSTNAME, labelSelector: { matchLabels: { app } } }];
  return {
    metadata: {
      ...{ namespace: `team-${Math.floor(index / 1000)}`, name: `${app}-${index}`, uid: `pod-${index}` },
      labels: { app, ...labelsLike(6, "pod") },
      ownerReferences: [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: app, controller: true }],
      managedFields: [{ manager: "kube-controller-manager", fieldsV1: FIELDS }],
    },
    spec: {
      nodeName: `n${index % nodes}`,
      containers: [{ name: "main", env: ENV, resources: { requests: { cpu: "250m", memory: "512Mi" } } }],
      affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } },
    },
    status: { phase: "Running", conditions: READY },
  };
}

/** No control plane that fits on one machine holds this many pods, so the lists are made up as they are asked for. */
function madeUp({ path, query = {} }, nodes: number) {
  const page = (total: number, make) => {
    const from = Number(query.continue ?? 0);
    const to = Math.min(total, from + Number(query.limit));
    const metadata = { continue: to < total ? String(to) : undefined };
    return { metadata, items: several(to - from, (index) => make(from + index)) };
  };
  if (path === "/api/v1/nodes") return page(nodes, aNode);
  if (path.startsWith("/api/v1/nodes/n")) return aNode(Number(path.split("/n").at(-1)));
  if (path !== "/api/v1/pods") return undefined;
  const node = /^spec\.nodeName=n(\d+)$/.exec(query.fieldSelector)?.[1];
  return node
    ? page(PODS_EACH, (index) => aPod(index * nodes + Number(node), nodes))
    : page(nodes * PODS_EACH, (index) => aPod(index, nodes));
}

export async function plan(report, { quick }) {
  const nodes = quick ? 500 : 5000;
  const cluster = await startMemoryPlane();
  const memory = cluster.client.transport;
  const answer = memory.request.bind(memory);
  memory.request = async (request, user) => {
    const body = madeUp(request, nodes);
    return body ? { status: 200, body } : answer(request, user);
  };
  const sandbox = await startSandbox({ cluster });
  try {
    const rows = [];
    for (const together of [1, nodes / 20]) {
      sandbox.fn.configure({});
      const payload = { action: "plan", nodes: several(together, (index) => `n${index}`) };
      const { answer, error, cpuMs, peakMemoryMb } = await sandbox.fn.start(payload).done;
      if (error) throw new Error(error.errorMessage);
      const fitting = answer.nodes.flatMap(({ pods }) => pods).filter(({ fits }) => fits).length;
      const name = `${together} of ${nodes} nodes`;
      rows.push({ plan: name, processor: seconds(cpuMs), memory: megabytes(peakMemoryMb) });
      report.target(
        fitting === together * PODS_EACH,
        `${name}: every pod is found room`,
        [fitting, ...answer.notes].join(),
      );
      report.target(peakMemoryMb < 200, `${name}: under 200 MB`, megabytes(peakMemoryMb));
    }
    report.table(rows);
    console.log(`  ${nodes * PODS_EACH} pods of ${(JSON.stringify(aPod(0, nodes)).length / 1000).toFixed(1)} kB`);
  } finally {
    await sandbox.close();
    await cluster.stop();
  }
}
