import type { Plan } from "./plan.ts";
import { WEEK_SECONDS } from "./themes.ts";

/** One way to break the function: `from`, which must be in `file` exactly once, becomes `to`. */
export interface Mutation {
  name: string;
  file: string;
  from: string;
  to: string;
  /** What a plan must have to stand a chance of catching it. This only shortens the search for a seed. */
  needs?(plan: Plan): unknown;
}

const NEVER_OPENS = [{ maxUnavailable: 0 }];
/** Each of them is a key or a value somewhere in the plan. */
const mentions =
  (...parts: unknown[]) =>
  (plan: Plan) =>
    parts.every((part) => JSON.stringify(plan).includes(JSON.stringify(part)));

export const MUTATIONS: Mutation[] = [
  {
    name: "a node is taken by its name, whatever its providerID",
    file: "src/worker/find-node.ts",
    from: "if (node.instanceId === instanceId) return node;",
    to: "if (usualNames(instanceId, machine).includes(node.name)) return { ...node, instanceId };",
    needs: ({ namesake }) => namesake,
  },
  {
    name: "every cluster's tag counts",
    file: "src/model/group.ts",
    from: "return tags.has(ownKey) ||",
    to: "return true ||",
    needs: ({ groups }) => groups.some(({ foreign }) => foreign),
  },
  {
    name: "other parties' hooks are ours",
    file: "src/config/settings.ts",
    from: "matchesWildcards(pattern, name));",
    to: "true);",
    needs: mentions("backup"),
  },
  {
    name: "a Spot warning is believed for any instance",
    file: "src/triggers/spot-proof.ts",
    from: "&& !machine.spot)",
    to: "&& false)",
    needs: mentions("false Spot warning"),
  },
  {
    name: "DaemonSet pods are evicted",
    file: "src/policy/rules.ts",
    from: 'owner?.kind === "DaemonSet" ||',
    to: "",
    needs: mentions("DaemonSet"),
  },
  {
    name: "a pause holds no pod",
    file: "src/drain/stages/pause.ts",
    from: "async (cue) => cue.pause",
    to: "async () => undefined",
    needs: mentions("pause"),
  },
  {
    name: "a deadline runs on under a pause",
    file: "src/worker/wait-times.ts",
    from: "Math.max(this.since + stoodStillMs + this.allowedMs,",
    to: "Math.max(this.since + this.allowedMs,",
    needs: mentions("pause"),
  },
  {
    name: "a user's own steps hold nothing",
    file: "src/drain/stages/own-steps.ts",
    from: "WORK[work].hurried || orphaned ?",
    to: "true ?",
    needs: mentions("ownSteps"),
  },
  {
    name: "a dry run drains",
    file: "src/triggers/dry-run.ts",
    from: "!isDryRun(rt.settings, group)",
    to: "true",
    needs: mentions("DRY_RUN"),
  },
  {
    name: "an error reads as an empty list",
    file: "src/kubernetes/live.ts",
    from: "await mirror.items)",
    to: "await mirror.items.catch(() => new Map()))",
    needs: mentions("kubernetes"),
  },
  {
    name: "a pod that is shutting down is not waited for",
    file: "src/policy/rules.ts",
    from: 'return now < until\n    ? { action: "await"',
    to: 'return false\n    ? { action: "await"',
  },
  {
    name: "pods are deleted past their budget without force",
    file: "src/drain/terms.ts",
    from: 'settings.onDrainTimeout === "force" &&',
    to: "",
    needs: mentions(NEVER_OPENS),
  },
  {
    name: "a pod may get no grace at all",
    file: "src/policy/timetable.ts",
    from: "return secondsLeft < pod.graceSeconds ? secondsLeft : undefined;",
    to: "return secondsLeft < pod.graceSeconds ? 0 : undefined;",
    needs: mentions("force"),
  },
  {
    name: "volumes are not waited for",
    file: "src/drain/stages/volumes.ts",
    from: "if (!involved ||",
    to: "if (true ||",
    needs: mentions("detachMs"),
  },
  {
    name: "draining load balancer targets are not waited for",
    file: "src/drain/stages/load-balancers.ts",
    from: 'if (listing.state === "draining" || (listing.state && !isOut(cue)))',
    to: "if (listing.state && !isOut(cue))",
    needs: mentions("loadBalancerSeconds"),
  },
  {
    name: "a load balancer's last healthy target leaves",
    file: "src/policy/last-target.ts",
    from: 'return targets.get(instanceId) === "healthy" &&',
    to: "return false &&",
    needs: mentions("loadBalancerSeconds", "Local", "replace"),
  },
  {
    name: "a load balancer's local pods go before its last new connection",
    file: "src/drain/stages/load-balancers.ts",
    from: "if (sending && !cue.terms.kubeletDead",
    to: "if (false && !cue.terms.kubeletDead",
    needs: mentions("loadBalancerSeconds", "Local"),
  },
  {
    name: "a Network Load Balancer is taken to stop at once",
    file: "src/drain/stages/load-balancers.ts",
    from: "atMost: LINGERS_MS",
    to: "atMost: 0",
    needs: mentions("loadBalancerSeconds", "network"),
  },
  {
    name: "any failure of the load balancer API lets go",
    file: "src/drain/stages/load-balancers/find.ts",
    from: "(terms.urgent ? 3 * SECOND : OUTAGE_MS)",
    to: "0",
    needs: mentions("loadBalancerSeconds", "aws"),
  },
  {
    name: "work that must finish is evicted at once",
    file: "src/policy/planner.ts",
    from: 'verdict.action === "defer" && !urgent',
    to: "false",
    needs: mentions("doNotDisrupt"),
  },
  {
    name: "nobody waits for a turn",
    file: "src/drain/stages/turn.ts",
    from: "if (terms.urgent || limitsOn",
    to: "if (true || limitsOn",
    needs: mentions("MAX_CONCURRENT_DRAINS"),
  },
  {
    name: "a Spot interruption respects budgets to the end",
    file: "src/drain/terms.ts",
    from: "force: true,",
    to: "force: false,",
    needs: (plan) =>
      plan.groups[0].spot &&
      !plan.faults?.kubernetes &&
      mentions("Spot interruption", NEVER_OPENS, "StatefulSet")(plan),
  },
  {
    name: "a pod's latest start leaves no room for those that follow it",
    file: "src/policy/timetable.ts",
    from: "followers * (grace + START_MS) + startsAfter",
    to: "startsAfter",
    needs: ({ settings, workloads }) =>
      settings.DRAIN_TIMEOUT >= 600 &&
      workloads.some(
        ({ traits, budgets, replicas }) =>
          traits?.includes("doNotDisrupt") && budgets?.[0]?.maxUnavailable === 1 && replicas > 3,
      ),
  },
  {
    name: "a grace period counts whole, however long",
    file: "src/policy/timetable.ts",
    from: "grantedWhole ? own : Math.min(own, half)",
    to: "own",
    needs: mentions(WEEK_SECONDS),
  },
  {
    name: "a drain that only waits keeps its turn",
    file: "src/drain/stages/turn.ts",
    from: "if (moving || waitingFor.length === 0) return {};",
    to: "return {};",
    needs: mentions("MAX_CONCURRENT_DRAINS", "doNotDisrupt"),
  },
  {
    name: "a refresh is stopped for a drain that it did not begin",
    file: "src/rollout/own-drain.ts",
    from: "const leg = own ??",
    to: "const leg = legOf(await job.cloud.refreshes.latest(group.name, 0).catch(() => undefined)) ??",
    needs: mentions("refresh", "scale in", NEVER_OPENS),
  },
  {
    name: "launches of an earlier version count against a refresh",
    file: "src/rollout/failed-launches.ts",
    from: "  if (!leg || !instance || !beganUnder(leg, launchedAt)) return undefined;",
    to: "  if (!leg || !instance) return undefined;\n  return { leg, source: instance.template };",
    needs: mentions("image is mended", "refresh", "scale out"),
  },
  {
    name: "the last replica goes with the others",
    file: "src/workloads/standing.ts",
    from: "Math.min(allowance - taken, serving.length - 1)",
    to: "Math.min(allowance - taken, serving.length)",
    needs: ({ settings, workloads }) =>
      settings.DRAIN_TIMEOUT > 300 &&
      workloads.some(({ replicas, budgets }) => replicas === 1 && budgets?.[0]?.maxUnavailable === 1),
  },
  {
    name: "two drains each count on the other's replica",
    file: "src/drain/stages/pace.ts",
    from: "return guarded ?",
    to: "return true ?",
    needs: ({ groups, workloads: [first], story }) =>
      groups[0].size === 3 && first?.startMs && !first.traits && !first.budgets && story[1]?.at === 0,
  },
  {
    name: "heartbeats ignore the hook's own timeout",
    file: "src/worker/action.ts",
    from: "hook.heartbeatTimeout / 3",
    to: "MINUTE",
    needs: ({ groups }) => groups[0].hooks?.[0].heartbeatSeconds < 100,
  },
  {
    name: "the deadline restarts with each invocation",
    file: "src/worker/wait-times.ts",
    from: "Math.max(this.since + stoodStillMs",
    to: "Math.max(this.rt.endsAt - MINUTE + stoodStillMs",
    needs: ({ invocationSeconds }) => invocationSeconds < 900,
  },
  {
    name: "a dead holder keeps its Lease",
    file: "src/model/lease.ts",
    from: "!!holder && now < renewedAt + durationMs",
    to: "!!holder",
    needs: mentions("crashes"),
  },
  {
    name: "the gate ignores start-up taints",
    file: "src/policy/readiness.ts",
    from: "/not[-_.]?ready$/i,",
    to: "",
    needs: ({ groups }) => groups[0].startupTaint,
  },
  {
    name: "the gate trusts a Ready from before the stop",
    file: "src/transitions/launch.ts",
    from: "await this.leftOver(node)",
    to: "undefined",
    needs: mentions("replace a root volume"),
  },
  {
    name: "anyone's cordon is lifted",
    file: "src/state/marks.ts",
    from: "node.cordoned && (ours ||",
    to: "node.cordoned || (ours ||",
    needs: mentions("person cordons", "warmPool"),
  },
  {
    name: "a node is never put back into its load balancers",
    file: "src/state/marks.ts",
    from: 'exclusion && node.excludeLabel === "true"',
    to: "false",
    needs: mentions("replace a root volume"),
  },
  {
    name: "the sweep leaves a dead invocation's Leases",
    file: "src/upkeep/leases.ts",
    from: "mapLimited(stale,",
    to: "mapLimited([],",
    needs: mentions("crashes"),
  },
  {
    name: "the Node of a machine that hibernates or runs in the pool is removed",
    file: "src/upkeep/departed.ts",
    from: 'if (machine.state === "terminated" ||',
    to: 'if (pooled === "hibernated" || pooled === "running" || machine.state === "terminated" ||',
    needs: mentions("Hibernated", "scale in"),
  },
  {
    name: "a machine that has begun to wake loses its Node",
    file: "src/upkeep/departed.ts",
    from: 'if (machine.state === "terminated" ||',
    to: 'if ((instance && stateOf(instance).launching) || machine.state === "terminated" ||',
    needs: mentions("Stopped", "scale in", "scale out"),
  },
  {
    name: "a stopped machine's Node is removed with a person's cordon",
    file: "src/upkeep/dead-nodes.ts",
    from: "!hasForeignCordon(node) &&",
    to: "",
    needs: mentions("Stopped", "scale in", "meddling"),
  },
  {
    name: "a workload gives up all but one pod at once",
    file: "src/workloads/standing.ts",
    from: "Math.min(allowance - taken, serving.length - 1)",
    to: "serving.length - 1",
  },
  {
    name: "an operator's replicas go two quarters at once",
    file: "src/workloads/standing.ts",
    from: "Math.ceil(wanted / 4)",
    to: "Math.ceil(wanted / 2)",
    needs: ({ settings, workloads }) =>
      settings.DRAIN_TIMEOUT > 300 &&
      workloads.some(
        ({ kind, replicas, budgets, traits }) =>
          kind === "Operator" && replicas > 3 && !budgets?.length && !traits?.length,
      ),
  },
  {
    name: "a successor serves as soon as it is Ready",
    file: "src/workloads/standing.ts",
    from: "SECOND + Math.max(SETTLE_MS, controller?.minReadyMs ?? 0)",
    to: "0",
    needs: mentions("minReadySeconds"),
  },
  {
    name: "no successor starts first",
    file: "src/workloads/successor.ts",
    from: 'why ? { starts: "after", why } : { starts: "first" }',
    to: '{ starts: "after", why }',
    needs: ({ foretold, workloads }) =>
      foretold &&
      workloads.some(
        ({ kind, replicas, budgets, traits }) =>
          kind === "Deployment" && replicas === 1 && !budgets?.length && !traits?.length,
      ),
  },
  {
    name: "a Deployment that opts out runs twice",
    file: "src/workloads/successor.ts",
    from: '!(wish ?? keepServing === "all")',
    to: 'keepServing !== "all"',
    needs: mentions("neverTwice"),
  },
  {
    name: "replicas that must share a node wait for each other",
    file: "src/workloads/successor.ts",
    from: "together && !servesElsewhere ?",
    to: "false ?",
    needs: mentions("sharesANode"),
  },
  {
    name: "a pod that is pinned to its node waits for a successor",
    file: "src/workloads/successor.ts",
    from: "if (here.some(({ pinned }) => pinned)) return PINNED;",
    to: "",
    needs: mentions("pinned"),
  },
  {
    name: "a server is left to finish",
    file: "src/policy/rules.ts",
    from: " && !neverFinishes?.(pod)",
    to: "",
    needs: mentions("notSafeToEvict"),
  },
  {
    name: "a pod that has ended is not waited for until it is removed",
    file: "src/policy/rules.ts",
    from: "hasEnded(pod) && !pod.graceEndsAt ?",
    to: "hasEnded(pod) ?",
    needs: mentions("StatefulSet"),
  },
  {
    name: "a pod that stays never gets its label back",
    file: "src/workloads/released-pods.ts",
    from: "released && !graceEndsAt",
    to: "false",
    needs: ({ groups, workloads }) =>
      groups[0].retainOnAbandon && workloads.some(({ traits }) => traits?.includes("onePerNode")),
  },
  {
    name: "a pod that a budget holds is cut off unwarned",
    file: "src/drain/last-call.ts",
    from: "return !!current && !outlivesDeadline(current, work);",
    to: "return false;",
    needs: mentions(NEVER_OPENS),
  },
  {
    name: "a retained instance's pods are deleted",
    file: "src/drain/last-call.ts",
    from: "return !!current && !outlivesDeadline(current, work);",
    to: "return true;",
    needs: (plan) => plan.groups[0].retainOnAbandon && mentions(NEVER_OPENS)(plan),
  },
  {
    name: "a drain that has deleted a pod ends with CONTINUE",
    file: "src/transitions/terminate.ts",
    from: "if (!this.job.lock.noted.cutOff) return",
    to: "if (true) return",
    needs: mentions(NEVER_OPENS),
  },
  {
    name: "a drain is abandoned while the cluster is away",
    file: "src/worker/control-watch.ts",
    from: "if (await isClusterGone(this.job))",
    to: "if (true)",
    needs: mentions("cluster is away"),
  },
  {
    name: "plan knows of no successor that starts first",
    file: "src/drain/forecast/pods.ts",
    from: "(needsSuccessorFirst(protectedBy) || protectedBy.allowance === 0)",
    to: "false",
    needs: mentions("foretold"),
  },
];
