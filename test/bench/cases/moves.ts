import { apply } from "../../sandbox/manifests.ts";
import { until } from "../../sandbox/until.ts";
import { deployment } from "../../sandbox/workloads.ts";
import { drainWithKubectl } from "../rivals.ts";
import { onStage, PATIENCE, untilReady } from "../stage.ts";

const MARK = "status-taint.cluster-autoscaler.kubernetes.io/node-drainer";

const CONTESTANTS = {
  "node-drainer": {},
  // Pods that tolerate the mark are scheduled as if it were not there, while all else stays the same.
  "node-drainer without the marks": { tolerations: [{ key: MARK, operator: "Exists" }] },
  "kubectl drain on each hook": { setUp: (sandbox) => drainWithKubectl(sandbox, { name: "workers" }) },
};

const roll = (nodes: number, { tolerations, setUp = (sandbox) => sandbox.addGroup({ name: "workers" }) }) =>
  onStage({}, async (sandbox) => {
    const { aws, kubelets } = sandbox;
    setUp(sandbox);
    const instances = await sandbox.addNodes("workers", nodes);
    const apps = Array.from({ length: 2 * nodes }, (_, index) => {
      const resources = { requests: { cpu: `${250 * 2 ** (index % 5)}m`, memory: `${2 ** (index % 4)}Gi` } };
      const containers = [{ name: "main", image: "registry.example.com/app:1", resources }];
      return deployment(`app-${index}`, { replicas: 1 + (index % 7), spec: { containers, tolerations } });
    });
    await apply(sandbox.kube, apps);
    const pods = apps.reduce((sum, { spec }) => sum + spec.replicas, 0);
    await untilReady(sandbox, instances, pods);

    sandbox.bootstrap = () => ({ joinMs: 2000 });
    aws.newTemplateVersion("workers");
    const Preferences = { MinHealthyPercentage: 100, MaxHealthyPercentage: 100, SkipMatching: true };
    aws.startRefresh("workers", { Preferences });
    await until("the refresh has ended", () => aws.refreshOf("workers").EndTime, PATIENCE);
    const { Status } = aws.refreshOf("workers");
    if (Status !== "Successful") throw new Error(`The refresh ended as ${Status}`);
    const moved = kubelets.runs.filter(({ end }) => end).length;
    return { pods, moves: moved, "moves per pod": (moved / pods).toFixed(2) };
  });

export async function moves(report, { quick }) {
  const nodes = quick ? 4 : 10;
  const rows = [];
  for (const [name, contestant] of Object.entries(CONTESTANTS)) {
    rows.push({ [`${nodes} nodes, one at a time`]: name, ...(await roll(nodes, contestant)) });
  }
  report.table(rows);
  report.target(rows[0].moves === rows[0].pods, "each pod moves once", rows[0]["moves per pod"]);
}
