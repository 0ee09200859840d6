import { SECOND } from "../../base/clock.ts";
import { mapLimited, unique } from "../../base/collections.ts";
import { isLasting, messageOf } from "../../base/errors.ts";
import type { NodeView } from "../../model/node.ts";
import { ANNOTATIONS, nameOf, type PodView } from "../../model/pod.ts";
import { isRefusal } from "../../model/refusal.ts";
import { WORK } from "../../model/work.ts";
import { lastFirst, workloadOf } from "../../model/workload.ts";
import { warningAbout } from "../../policy/annotations.ts";
import { budgetsOver } from "../../policy/budgets.ts";
import { marksOf, noteReleased } from "../../state/marks.ts";
import { isProtected, needsSuccessorFirst, type Standing } from "../../workloads/standing.ts";
import { type Action, type Cue, first, type Hold, type Stage, uidsOf, warning } from "../stage.ts";

/** A pod of another version may never serve, so it passes for a successor only this long after its start. */
const OTHER_VERSION_MS = 30 * SECOND;

const isReleasable = (pod: PodView): boolean => pod.ready && workloadOf(pod)?.kind === "Deployment";

/** When the pod's successor is to start. One that is left to finish has until its time is nearly up, unless it insists. */
function startsAt(pod: PodView, { judge, slotOf, terms }: Cue, { insists }: Standing): number {
  const verdict = judge(pod);
  if (verdict.action !== "defer" || terms.urgent) return 0;
  return insists && verdict.until === Number.POSITIVE_INFINITY ? 0 : Math.min(verdict.until, slotOf(pod).replaceAt);
}

/** Its successor has had to start, but until its own latest start the old pod is still left to finish. */
function finishing({ here, insists }: Standing, { judge, terms }: Cue): Hold[] {
  if (insists || terms.urgent) return [];
  return here.flatMap((pod) => {
    if (!pod.released) return [];
    const { action, reason } = judge({ ...pod, released: false });
    return action === "defer" ? { blocker: { kind: "work", detail: reason }, on: [pod.uid] } : [];
  });
}

/** How many more of the workload's pods to start a successor for now. */
function wantedFor(standing: Standing, cue: Cue): number {
  const { terms, now } = cue;
  const { successor, pods, here, coming, controller, taken, mayTake } = standing;
  // On Spot there is no time for one after another.
  if (terms.interrupted) return successor.starts === "first" ? pods.length : 0;
  const successors = coming.filter(
    ({ owner, startedAt = now }) =>
      now < startedAt + OTHER_VERSION_MS || here.some((pod) => pod.owner?.name === owner?.name),
  );
  // One whose successor serves, and which stays only to finish its work, must not keep the others from getting theirs.
  const done = Math.min(finishing(standing, cue).length, Math.max(0, -taken));
  const underWay = Math.max(pods.filter(({ released }) => released).length - done, successors.length);
  const rest = { ...standing, taken: taken + done, mayTake: Math.max(0, mayTake - done) };
  return needsSuccessorFirst(rest) ? (controller?.maxSurge ?? 1) - underWay : 0;
}

/** The node's marks come first, so that whatever happens next the sweep can give the labels back. */
const release = (pods: readonly PodView[], { workloads }: Cue): Action => ({
  what: "starting successors first",
  key: uidsOf(pods).join(),
  takes: uidsOf(pods),
  async run({ clock, cluster, tracker, confirm, log }) {
    const note = (node?: NodeView) => node && tracker.edit(cluster.nodes, node, noteReleased(pods), confirm);
    try {
      const node = await note(tracker.latest);
      if (!node || pods.some(({ uid }) => !marksOf(node).released?.[uid])) throw new Error("The node has no marks yet");
      await confirm();
      await mapLimited(pods, 20, async (pod) => {
        await cluster.workloads.setTemplateHash(pod, null);
        log.info(`Started the successor of pod ${nameOf(pod)}, which serves until that does`, { pod: nameOf(pod) });
      });
      // Marks that seemed to be there already may have been tidied away by an invocation that overlaps this one.
      await note(await tracker.findAsOf(clock.now()));
    } catch (error) {
      if (!isLasting(error) && !isRefusal(error)) throw error;
      for (const { namespace } of pods) workloads.noteRefusedRelease(namespace, messageOf(error));
    }
  },
});

/**
 * Where no pod may be taken, takes `pod-template-hash` off one. Its ReplicaSet lets go of it and starts another, while it
 * goes on serving. The pace then evicts it when its successor serves.
 */
export const successorFirst: Stage<Standing[]> = {
  async read(cue) {
    const { toEvict, next, terms, work, node, budgets, workloads, judge, optional } = cue;
    // Without marks on the node, nothing could give a label back.
    if (WORK[work].hurried || terms.kubeletDead || cue.orphaned || !marksOf(node).leaving) return undefined;
    // One that waits behind other pods would be next only when it is too late for a successor.
    const isStuck = (pod: PodView): boolean =>
      cue.now >= cue.slotOf(pod).replaceAt ||
      judge(pod).action === "defer" ||
      budgetsOver(pod, budgets).some(({ allowed }) => allowed === 0);
    const pods = toEvict.filter((pod) => isReleasable(pod) && (terms.urgent || next.includes(pod) || isStuck(pod)));
    const read = async (): Promise<Standing[]> => {
      const namespaces = unique(pods.map(({ namespace }) => namespace));
      const refusals = await Promise.all(namespaces.map((namespace) => workloads.whyNoRelease(namespace)));
      return workloads.standings(
        cue,
        pods.filter(({ namespace }) => !refusals[namespaces.indexOf(namespace)]),
      );
    };
    return pods.length > 0 ? optional("The other replicas", read(), { on: uidsOf(pods) }) : [];
  },

  decide(cue, standings) {
    const times = cue.toEvict.filter(isReleasable).map((pod) => cue.slotOf(pod).replaceAt);
    const pods = standings.flatMap((standing) => {
      const candidates = lastFirst(standing.here).filter(
        (pod) => !pod.released && cue.toEvict.includes(pod) && !cue.isHeld(pod),
      );
      times.push(...candidates.map((pod) => startsAt(pod, cue, standing)));
      const due = candidates.filter((pod) => cue.now >= startsAt(pod, cue, standing)).reverse();
      return isProtected(standing, cue.settings) ? due.slice(0, Math.max(0, wantedFor(standing, cue))) : [];
    });
    // The template's annotation is on the pod too, and is reported there.
    const mistakes = standings.flatMap(({ controller, title, here }) =>
      (controller?.wishes ?? [])
        .filter((wish) => wish !== here[0]?.annotations[ANNOTATIONS.replaceFirst])
        .flatMap((wish) => warningAbout(title, ANNOTATIONS.replaceFirst, wish)),
    );
    return {
      holds: standings.flatMap((standing) => finishing(standing, cue)),
      actions: [...mistakes.map(warning), ...(pods.length > 0 ? [first(uidsOf(pods), release(pods, cue))] : [])],
      wakeAt: Math.min(...times.filter((time) => time > cue.now)),
    };
  },
};
