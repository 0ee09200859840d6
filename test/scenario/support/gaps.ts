import { until } from "../../sandbox/until.ts";
import { isReadyPod, type World } from "./world.ts";

/** From now on, notes each app that is left with no Ready pod, by the API server's own order of events. */
export async function watchForGaps(world: World) {
  const serving = new Map<string, Set<string>>();
  const dark = new Set<string>();
  const path = `/api/v1/namespaces/${world.namespace}/pods`;
  const stop = world.kube.follow(path, {}, (pod, gone) => {
    const { uid, labels, deletionTimestamp } = pod.metadata;
    const ready = serving.get(labels.app) ?? new Set();
    serving.set(labels.app, ready);
    if (!gone && !deletionTimestamp && isReadyPod(pod)) ready.add(uid);
    else if (ready.delete(uid) && ready.size === 0) dark.add(labels.app);
  });
  world.onClose(stop);
  const all = (await world.kube.list(path)).length;
  await until("every pod is Ready", () => [...serving.values()].reduce((sum, { size }) => sum + size, 0) === all);
  return dark;
}
