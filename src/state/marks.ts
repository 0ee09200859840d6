import * as z from "zod/mini";
import { iso, MINUTE, SECOND } from "../base/clock.ts";
import { isCordonedByUs, type NodePatch, type NodeView, type Step, type Taint } from "../model/node.ts";
import { HASH_LABEL, type PodView } from "../model/pod.ts";
import { storedWork } from "../model/work.ts";
import { optionalFlag, optionalText, readStored, storedTime } from "./stored.ts";

/** cluster-autoscaler leaves taints with this prefix out of the template that it copies from a node. */
export const AVOID_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/node-drainer";
const OUT_OF_SERVICE_TAINT = "node.kubernetes.io/out-of-service";
const SCALE_DOWN_TAINT = "ToBeDeletedByClusterAutoscaler";
const NOTICE_TAINT = "DeletionCandidateOfClusterAutoscaler";
const AUTOSCALER_TAINTS = [SCALE_DOWN_TAINT, NOTICE_TAINT];
const PEOPLES_TOOLS = /^(kubectl(-cordon|-drain|-edit)?|k9s|lens|headlamp|mozilla)$/i;
/** A Spot instance that still runs this long after its deadline was not interrupted after all. */
export const FALSE_ALARM_MS = 5 * MINUTE;

const schema = z.looseObject({
  v: z.number(),
  instanceId: z.string(),
  leaving: z.optional(
    z.looseObject({
      work: z.string(),
      since: storedTime,
      /** Other drains let the pods of a node with less time go first. */
      deadline: z.optional(storedTime),
      bootId: optionalText,
      begun: optionalFlag,
      volumes: optionalFlag,
      /** The user's own step whose time has come. */
      step: optionalText,
      interruptAt: z.optional(storedTime),
      /** When it set out to leave its load balancers. From then on no other node counts on it as a target. */
      exitAt: z.optional(storedTime),
      /** When it set out to stop the DaemonSet pods that are IP targets. */
      closedAt: z.optional(storedTime),
      /** The pods that a scale-down would harm are gone, so cluster-autoscaler may look at the node again. */
      moved: optionalFlag,
    }),
  ),
  // What we changed, and therefore undo.
  cordon: optionalFlag,
  exclusion: z.optional(z.looseObject({ previous: optionalText })),
  outOfService: optionalFlag,
  /** By UID: the pods whose `pod-template-hash` we take off, each with its ReplicaSet. */
  released: z.optional(z.record(z.string(), z.string())),
  scaleDownDisabled: z.optional(z.looseObject({ previous: optionalText })),
  /** From when we keep cluster-autoscaler from removing a node that stays. */
  protectedSince: z.optional(storedTime),
  // Why new pods should prefer other nodes.
  avoid: z.optional(
    z.looseObject({ refresh: optionalText, rebalance: z.optional(storedTime), maintenance: optionalText }),
  ),
});

export type Marks = z.infer<typeof schema>;
export type Leaving = NonNullable<Marks["leaving"]>;
export type Avoid = NonNullable<Marks["avoid"]>;

/** The patch that brings a node to the wanted state and records it, or `undefined` if it is there already. */
export type Edit = (node: NodeView) => NodePatch | undefined;

export const parseMarks = (text: string | undefined): Marks | undefined => readStored(schema, text);

// A view never changes, and a drain asks about its marks on every pod event.
const parsed = new WeakMap<NodeView, Marks>();

/** Marks that name another instance were copied from somewhere, and say nothing about this node. */
export function marksOf(node: NodeView): Readonly<Marks> {
  let marks = parsed.get(node) ?? parseMarks(node.marks);
  if (!marks || marks.instanceId !== node.instanceId) marks = { v: 1, instanceId: node.instanceId ?? "" };
  parsed.set(node, marks);
  return marks;
}

/** A drain that was refused every mark but the cordon. Corrupt marks, or more to undo, are for a person to judge. */
export const hasBareCordon = (node: NodeView): boolean =>
  isCordonedByUs(node) &&
  !marksOf(node).leaving &&
  node.excludeLabel !== "true" &&
  (!node.marks || !!parseMarks(node.marks));

/** Whether a drain has left something on the node. */
export const isDrained = (node: NodeView): boolean => !!marksOf(node).leaving || hasBareCordon(node);

/** When a Spot interruption will take the machine, unless that has proved a false alarm. */
export function interruptionOf(node: NodeView, now: number): number | undefined {
  const at = Date.parse(marksOf(node).leaving?.interruptAt ?? "");
  return now < at + FALSE_ALARM_MS ? at : undefined;
}

function patchFor(
  node: NodeView,
  wanted: Marks,
  changes: Omit<NodePatch, "marks" | "labelled"> = {},
): NodePatch | undefined {
  const { marks, scaleDownDisabled } = withScaleDownDisabled(node, wanted);
  // Parsing puts the fields in the schema's order, so equal marks are equal text.
  const text =
    marks.leaving || marks.avoid || marks.protectedSince || marks.released ? JSON.stringify(schema.parse(marks)) : null;
  const step = marks.leaving?.step;
  const shownStep = step === node.shownStep ? undefined : (step ?? null);
  const all = { ...changes, shownStep, scaleDownDisabled, taints: taintsFor(node, marks, changes.taints) };
  const changed = text !== (node.marks ?? null) || Object.values(all).some((value) => value !== undefined);
  return changed ? { marks: text, labelled: !!marks.leaving, ...all } : undefined;
}

/** A cordoned, half-empty node is just what cluster-autoscaler removes, and it would evict the pods that we keep. */
function withScaleDownDisabled(node: NodeView, marks: Marks): { marks: Marks; scaleDownDisabled?: string | null } {
  const stored = marksOf(node);
  // Earlier releases have only `protectedSince` to say that the annotation is ours.
  const ours = stored.scaleDownDisabled ?? (stored.protectedSince ? {} : undefined);
  const isSet = node.scaleDownDisabled === "true";
  if ((!marks.leaving || marks.leaving.moved) && !marks.protectedSince) {
    const scaleDownDisabled = ours && isSet ? (ours.previous ?? null) : undefined;
    return { marks: { ...marks, scaleDownDisabled: undefined }, scaleDownDisabled };
  }
  if (isSet) return { marks: { ...marks, scaleDownDisabled: ours } };
  return { marks: { ...marks, scaleDownDisabled: { previous: node.scaleDownDisabled } }, scaleDownDisabled: "true" };
}

/**
 * A leaving node has our taint too, to steer away the pods that tolerate its cordon. It keeps DaemonSets' pods out only
 * where the machine will not return, as it might then need one to get Ready. `undefined` if nothing changes.
 */
function taintsFor(node: NodeView, { avoid, leaving }: Marks, wanted = node.taints): Taint[] | undefined {
  const isClosed = leaving?.closedAt && (storedWork(leaving.work).final || leaving.interruptAt);
  const effect = isClosed ? "NoSchedule" : (avoid || leaving) && "PreferNoSchedule";
  const ours = node.taints.find(({ key }) => key === AVOID_TAINT);
  if (ours?.effect === effect && wanted.length === node.taints.length) return undefined;
  const others = wanted.filter(({ key }) => key !== AVOID_TAINT);
  return effect ? [...others, { key: AVOID_TAINT, effect }] : others;
}

export const cordon =
  (leaving: Pick<Leaving, "work" | "since" | "deadline" | "interruptAt">): Edit =>
  (node) => {
    const marks = marksOf(node);
    const { work, since, interruptAt } = marks.leaving ?? {};
    const sameWait = since === leaving.since || interruptAt !== undefined || work === "deregistering";
    const kept = sameWait ? marks.leaving : { bootId: node.bootId, exitAt: marks.exclusion && marks.leaving?.exitAt };
    const ours = !node.cordoned || hasBareCordon(node) || marks.cordon;
    return patchFor(
      node,
      { ...marks, leaving: { ...kept, ...leaving }, cordon: ours },
      { cordoned: node.cordoned ? undefined : true },
    );
  };

/** For a caller that does not drain the node: the marks of one that does stay as they are. */
export const cordonUnlessLeaving =
  (leaving: Pick<Leaving, "work" | "since">): Edit =>
  (node) =>
    marksOf(node).leaving ? undefined : cordon(leaving)(node);

/** Puts on whatever the node's marks call for and it lacks. */
export const reapply: Edit = (node) => patchFor(node, marksOf(node));

/** Adds a Spot deadline to a drain that is under way, or cordons for one. */
export const interrupt =
  (since: number, deadline: number): Edit =>
  (node) => {
    const { leaving } = marksOf(node);
    const { work = "spot", since: began = iso(since) } = (!storedWork(leaving?.work).tentative && leaving) || {};
    return cordon({ work, since: began, interruptAt: iso(deadline) })(node);
  };

export const beginDrain =
  (volumes: boolean): Edit =>
  (node) => {
    const marks = marksOf(node);
    if (!marks.leaving) return undefined;
    const leaving = { ...marks.leaving, begun: true, volumes: marks.leaving.volumes || volumes || undefined };
    return patchFor(node, { ...marks, leaving });
  };

/** The cloud provider's controller reads "false" as included. */
export const isExcluded = ({ excludeLabel }: NodeView): boolean =>
  excludeLabel !== undefined && excludeLabel !== "false";

export const isScaledDown = ({ taints }: NodeView): boolean => taints.some(({ key }) => key === SCALE_DOWN_TAINT);

/** cluster-autoscaler's taints hold the time at which they were put on. 0 where the node has none. */
const taintedAt = ({ taints }: NodeView, wanted: string): number =>
  Number(taints.find(({ key }) => key === wanted)?.value) * SECOND || 0;
export const noticeOf = (node: NodeView): number => taintedAt(node, NOTICE_TAINT);
export const scaledDownAt = (node: NodeView): number => taintedAt(node, SCALE_DOWN_TAINT);

export const endMove: Edit = (node) => {
  const { leaving, ...marks } = marksOf(node);
  return leaving?.work === "scale-down"
    ? patchFor(node, { ...marks, leaving: { ...leaving, moved: true } })
    : undefined;
};

/** `undefined` takes it back. */
export const announceExit =
  (at: number | undefined): Edit =>
  (node) => {
    const { leaving, ...marks } = marksOf(node);
    const exitAt = at === undefined ? undefined : (leaving?.exitAt ?? iso(at));
    return leaving && patchFor(node, { ...marks, leaving: { ...leaving, exitAt } });
  };

export const excludeFromBalancers =
  (at: number): Edit =>
  (node) => {
    const marks = marksOf(node);
    if (!marks.leaving) return undefined;
    const leaving = { ...marks.leaving, exitAt: marks.leaving.exitAt ?? iso(at) };
    if (isExcluded(node)) return patchFor(node, { ...marks, leaving });
    return patchFor(node, { ...marks, leaving, exclusion: { previous: node.excludeLabel } }, { excludeLabel: "true" });
  };

export const close =
  (at: string): Edit =>
  (node) => {
    const { leaving, ...marks } = marksOf(node);
    return leaving && patchFor(node, { ...marks, leaving: { closedAt: at, ...leaving } });
  };

export const showStep =
  (step: Step): Edit =>
  (node) => {
    const marks = marksOf(node);
    return marks.leaving && patchFor(node, { ...marks, leaving: { ...marks.leaving, step } });
  };

/** Both in one write. */
export const cordonAndBegin: typeof cordon = (leaving) => (node) => {
  const first = cordon(leaving)(node);
  const second = beginDrain(node.attachedVolumes > 0)({ ...node, marks: first?.marks ?? node.marks });
  return second ? { ...first, ...second } : first;
};

/** With no pods, forgets them all. */
export const noteReleased =
  (pods: readonly PodView[]): Edit =>
  (node) => {
    const marks = marksOf(node);
    const more = Object.fromEntries(pods.map(({ uid, owner }) => [uid, owner?.name ?? ""]));
    return patchFor(node, { ...marks, released: pods.length > 0 ? { ...marks.released, ...more } : undefined });
  };

/** A pod whose label we have taken off, as the member of its Deployment that it still is. */
export function withOwner(pod: PodView, marks: Pick<Marks, "released"> | undefined): PodView {
  const name = marks?.released?.[pod.uid];
  if (!name || pod.labels[HASH_LABEL]) return pod;
  const labels = { ...pod.labels, [HASH_LABEL]: name.slice(name.lastIndexOf("-") + 1) };
  return { ...pod, labels, owner: { apiVersion: "apps/v1", kind: "ReplicaSet", name }, released: true };
}

/** Has Kubernetes delete the node's pods and detach their volumes at once. Only for a machine that is off. */
export const declareOutOfService: Edit = (node) => {
  const marks = marksOf(node);
  if (!marks.leaving || node.taints.some(({ key }) => key === OUT_OF_SERVICE_TAINT)) return undefined;
  const taints = [...node.taints, { key: OUT_OF_SERVICE_TAINT, value: "nodeshutdown", effect: "NoExecute" }];
  return patchFor(node, { ...marks, outOfService: true }, { taints });
};

/** A reason given as `undefined` is withdrawn. The taint stays while any reason does. */
export const setAvoid =
  (reasons: Avoid): Edit =>
  (node) => {
    const marks = marksOf(node);
    const merged = { ...marks.avoid, ...reasons };
    const avoid = Object.values(merged).some(Boolean) ? merged : undefined;
    if (!avoid && !marks.avoid) return undefined;
    return patchFor(node, { ...marks, avoid });
  };

/** `undefined` lifts it. Someone else's annotation stays as it is. */
export const setProtected =
  (since: string | undefined): Edit =>
  (node) => {
    const marks = marksOf(node);
    if (since ? marks.protectedSince || node.scaleDownDisabled !== undefined : !marks.protectedSince) return undefined;
    return patchFor(node, { ...marks, protectedSince: since });
  };

/**
 * Undoes a drain. What cluster-autoscaler put on before `scaledDownBefore` goes too: it was meant for a machine that
 * would not come back, and nothing else takes it off. A mere notice is its own to withdraw. A person's cordon stays.
 */
export const restore =
  (scaledDownBefore: number): Edit =>
  (node) => {
    const { leaving: _, cordon: ours, exclusion, outOfService, ...marks } = marksOf(node);
    const leftOver = ({ key, value }: Taint): boolean =>
      AUTOSCALER_TAINTS.includes(key) && (Number(value) * SECOND || 1) <= scaledDownBefore;
    const autoscalers = node.taints.some((taint) => taint.key === SCALE_DOWN_TAINT && leftOver(taint));
    const uncordon =
      node.cordoned && (ours || hasBareCordon(node) || autoscalers) && !PEOPLES_TOOLS.test(node.cordonedWith ?? "");
    const taints = node.taints.filter(
      (taint) => !(autoscalers && leftOver(taint)) && !(outOfService && taint.key === OUT_OF_SERVICE_TAINT),
    );
    return patchFor(node, marks, {
      cordoned: uncordon ? false : undefined,
      excludeLabel: exclusion && node.excludeLabel === "true" ? (exclusion.previous ?? null) : undefined,
      taints,
    });
  };
