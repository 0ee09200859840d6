import { MINUTE } from "../base/clock.ts";
import { mapLimited, unique } from "../base/collections.ts";
import { Memo } from "../base/memo.ts";
import { underPolicy } from "../config/group-policy.ts";
import type { PlannedWait, PodPlan } from "../model/plan.ts";
import type { BudgetView, PodView } from "../model/pod.ts";
import type { SetUp } from "../model/set-up.ts";
import { workloadOf } from "../model/workload.ts";
import { annotationWarnings } from "../policy/annotations.ts";
import { isKubeletDead } from "../policy/kubelet.ts";
import { forecastPods, type PodScene, waitsOfPods } from "../policy/pod-forecast.ts";
import { judge } from "../policy/rules.ts";
import { lonePods } from "../policy/single-replica.ts";
import { titleOf } from "../rollout/moves.ts";
import type { Reader } from "../worker/runtime.ts";
import type { Scene } from "./stage.ts";
import { judgeReplacement } from "./stages/replace-first.ts";
import { STAGES } from "./stages.ts";
import { Templates } from "./templates.ts";

type Sources = Reader & Partial<Pick<SetUp, "functionMay">>;
type Subject = Pick<Scene, "node" | "group" | "machine">;
/** Gives `undefined` for what could not be read, and says so. */
type OrMissing = <T>(what: string, reading: Promise<T>) => Promise<T | undefined>;

/** What a drain would do with a node, and wait for. Nodes share the reads of budgets and workloads. */
export class Forecaster {
  private readonly budgets: Memo<BudgetView[]>;
  private readonly replicas: Memo<{ wanted: number; ready: number } | undefined>;
  private readonly templates: Templates;

  constructor(private readonly sources: Sources) {
    this.budgets = new Memo(sources.clock, MINUTE);
    this.templates = new Templates(sources);
    this.replicas = new Memo(sources.clock, MINUTE);
  }

  /** `undefined` if the pods could not be read. */
  async of(
    subject: Subject,
    read: OrMissing,
  ): Promise<{ pods: PodPlan[]; waits: PlannedWait[]; notes: string[] } | undefined> {
    const { node } = subject;
    const sources = underPolicy(this.sources, subject.group);
    const planned = await read(`The pods of ${node.name}`, this.plan(sources, subject));
    if (!planned) return undefined;
    const scene = { ...sources, ...subject, ...planned };
    const answers = await Promise.all(STAGES.map((stage) => read(stage.reads, stage.forecast(scene))));
    const pods = planned.pods.map(({ plan }) => plan);
    const waits = [...answers.flatMap((each) => each ?? []), ...waitsOfPods(pods, sources.settings.drainTimeout)];
    const afterThePods = ({ kind }: PlannedWait): number =>
      Number(["volume", "moved-pods", "pre-terminate"].includes(kind));
    return { pods, notes: planned.notes, waits: waits.sort((one, other) => afterThePods(one) - afterThePods(other)) };
  }

  private async plan(
    sources: Sources,
    { node, group }: Subject,
  ): Promise<Pick<Scene, "pods" | "kubeletDead"> & { notes: string[] }> {
    const { cluster, cloud, clock, settings } = sources;
    const pods = await cluster.pods.on(node.name);
    await this.templates.learn(pods);
    const now = clock.now();
    const { waitForJobs, drainTimeout, keepServing } = settings;
    const circumstances = {
      now,
      kubeletDead: isKubeletDead(node, now),
      waitForJobs,
      neverFinishes: this.templates.neverFinishes,
    };
    const going = pods.filter((pod) => ["evict", "defer"].includes(judge(pod, circumstances).action));
    const notes = going.flatMap(annotationWarnings);
    const [budgets, replicas, replaceFirst, rollingOut] = await Promise.all([
      mapLimited(unique(going.map((pod) => pod.namespace)), 5, (namespace) =>
        this.budgets.get(namespace, () => cluster.pods.budgetsIn(namespace)),
      ),
      this.replicasOf(going),
      this.replaceFirst(sources, circumstances.kubeletDead ? [] : going, notes),
      // The stage for moved pods reports a failure to read this.
      group && cloud.refreshes.running(group.name).then(Boolean, () => false),
    ]);
    const terms = { drainTimeout, rollingOut, keepsReplicas: keepServing !== "off" };
    const scene = { ...circumstances, ...terms, pods, budgets: budgets.flat(), replicas, replaceFirst };
    return { pods: forecastPods(scene), kubeletDead: circumstances.kubeletDead, notes };
  }

  private async replicasOf(pods: readonly PodView[]): Promise<PodScene["replicas"]> {
    const found = await mapLimited(pods, 5, async (pod) => {
      const workload = pod.ready ? workloadOf(pod) : undefined;
      const replicas =
        workload &&
        (await this.replicas.get(titleOf(workload), () => this.sources.cluster.workloads.replicas(workload)));
      return replicas ? [[pod.uid, replicas] as const] : [];
    });
    return new Map(found.flat());
  }

  private async replaceFirst(
    sources: Sources,
    pods: readonly PodView[],
    notes: string[],
  ): Promise<PodScene["replaceFirst"]> {
    const verdicts = new Map<string, { obstacle?: string }>();
    for (const pod of lonePods(pods).filter(({ ready }) => ready)) {
      const verdict = await judgeReplacement(sources, pod, (warning) => notes.push(warning));
      if (!verdict) continue;
      // An operator can see Deployments that the function may not touch.
      const allowed = await sources.functionMay?.({
        verb: "patch",
        group: "apps",
        resource: "deployments",
        namespace: pod.namespace,
      });
      const unpermitted = allowed === false ? "rbac-replace-first.yaml is not applied" : undefined;
      verdicts.set(pod.uid, { obstacle: verdict.obstacle ?? unpermitted });
    }
    return verdicts;
  }
}
