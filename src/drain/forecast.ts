import { MINUTE } from "../base/clock.ts";
import { mapLimited, unique } from "../base/collections.ts";
import { Memo } from "../base/memo.ts";
import type { PodPlan } from "../inspect/answers.ts";
import type { Inspection } from "../inspect/inspection.ts";
import type { NodeView } from "../kubernetes/nodes.ts";
import { workloadOf } from "../kubernetes/workloads.ts";
import type { BudgetView, PodView } from "../model/pod.ts";
import { nameOf } from "../model/pod.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { forecast } from "../policy/pod-forecast.ts";
import { judge } from "../policy/rules.ts";
import { lonePods } from "../policy/single-replica.ts";
import { replaceFirstVerdict } from "./stages/replace-first.ts";

type Sources = Pick<Inspection, "cluster" | "clock" | "settings"> & Partial<Pick<Inspection, "functionMay">>;

/** Reads what a forecast needs. Nodes share the reads of budgets and workloads. */
export class PodPlanner {
  private readonly sources: Sources;
  private readonly budgets: Memo<BudgetView[]>;
  private readonly replicas: Memo<{ ready: number } | undefined>;

  constructor(sources: Sources) {
    this.sources = sources;
    this.budgets = new Memo(sources.clock, MINUTE);
    this.replicas = new Memo(sources.clock, MINUTE);
  }

  async plan(node: NodeView): Promise<{ pods: PodView[]; plans: PodPlan[] }> {
    const { cluster, clock, settings } = this.sources;
    const pods = await cluster.pods.on(node.name);
    const now = clock.now();
    const circumstances = { now, kubeletDead: isKubeletDead(node, now), waitForJobs: settings.waitForJobs };
    const whose = (...actions: string[]) => pods.filter((pod) => actions.includes(judge(pod, circumstances).action));
    const going = whose("evict", "defer");
    const [budgets, readyReplicas, replaceFirst] = await Promise.all([
      mapLimited(unique(going.map((pod) => pod.namespace)), 5, (namespace) =>
        this.budgets.get(namespace, () => cluster.pods.budgetsIn(namespace)),
      ),
      this.readyReplicas(going),
      this.replaceFirst(circumstances.kubeletDead ? [] : whose("evict")),
    ]);
    return { pods, plans: forecast({ ...circumstances, pods, budgets: budgets.flat(), readyReplicas, replaceFirst }) };
  }

  private async readyReplicas(pods: readonly PodView[]): Promise<Map<string, number>> {
    const ready = new Map<string, number>();
    await mapLimited(pods, 5, async (pod) => {
      const workload = pod.ready ? workloadOf(pod) : undefined;
      if (!workload) return;
      const read = () => this.sources.cluster.workloads.replicas(workload);
      const replicas = await this.replicas.get(`${workload.kind} ${nameOf(workload)}`, read);
      if (replicas) ready.set(pod.uid, replicas.ready);
    });
    return ready;
  }

  private async replaceFirst(pods: readonly PodView[]): Promise<Map<string, { obstacle?: string }>> {
    const { cluster, functionMay } = this.sources;
    const verdicts = new Map<string, { obstacle?: string }>();
    for (const pod of lonePods(pods).filter(({ ready }) => ready)) {
      const { namespace } = pod;
      const verdict = replaceFirstVerdict(pod, await cluster.workloads.deploymentsIn(namespace));
      if (!verdict) continue;
      // An operator can see Deployments that the function may not touch.
      const allowed = await functionMay?.({ verb: "patch", group: "apps", resource: "deployments", namespace });
      const unpermitted = allowed === false ? "rbac-replace-first.yaml is not applied" : undefined;
      verdicts.set(pod.uid, { obstacle: verdict.obstacle ?? unpermitted });
    }
    return verdicts;
  }
}
