import { MINUTE } from "../base/clock.ts";
import { mapLimited, unique } from "../base/collections.ts";
import { Memo } from "../base/memo.ts";
import type { NodeView } from "../model/node.ts";
import type { PlannedWait, PodPlan } from "../model/plan.ts";
import { type BudgetView, nameOf, type PodView } from "../model/pod.ts";
import type { SetUp } from "../model/set-up.ts";
import { workloadOf } from "../model/workload.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { forecastPods, waitsOfPods } from "../policy/pod-forecast.ts";
import { judge } from "../policy/rules.ts";
import { lonePods, replaceFirstVerdict } from "../policy/single-replica.ts";
import type { Reader } from "../worker/runtime.ts";
import type { Scene } from "./stage.ts";
import { STAGES } from "./stages.ts";

type Sources = Reader & Partial<Pick<SetUp, "functionMay">>;
/** Gives `undefined` for what could not be read, and says so. */
type OrMissing = <T>(what: string, reading: Promise<T>) => Promise<T | undefined>;

/** What a drain would do with a node, and wait for. Nodes share the reads of budgets and workloads. */
export class Forecaster {
  private readonly budgets: Memo<BudgetView[]>;
  private readonly replicas: Memo<{ ready: number } | undefined>;

  constructor(private readonly sources: Sources) {
    this.budgets = new Memo(sources.clock, MINUTE);
    this.replicas = new Memo(sources.clock, MINUTE);
  }

  /** `undefined` if the pods could not be read. */
  async of(
    subject: Pick<Scene, "node" | "group" | "machine">,
    read: OrMissing,
  ): Promise<{ pods: PodPlan[]; waits: PlannedWait[] } | undefined> {
    const { node } = subject;
    const planned = await read(`The pods of ${node.name}`, this.plan(node));
    if (!planned) return undefined;
    const scene = { ...this.sources, ...subject, ...planned };
    const answers = await Promise.all(STAGES.map((stage) => read(stage.reads, stage.forecast(scene))));
    const pods = planned.pods.map(({ plan }) => plan);
    const waits = [...answers.flatMap((each) => each ?? []), ...waitsOfPods(pods, this.sources.settings.drainTimeout)];
    const afterThePods = ({ kind }: PlannedWait): number => Number(kind === "volume" || kind === "moved-pods");
    return { pods, waits: waits.sort((one, other) => afterThePods(one) - afterThePods(other)) };
  }

  private async plan(node: NodeView): Promise<Pick<Scene, "pods" | "kubeletDead">> {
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
    const scene = { ...circumstances, pods, budgets: budgets.flat(), readyReplicas, replaceFirst };
    return { pods: forecastPods(scene), kubeletDead: circumstances.kubeletDead };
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
