import { nameOf } from "../model/pod.ts";
import type { Evictor } from "./evictor.ts";

/** The pods that have to go and were never told to, from a new list; `undefined` if the cluster cannot say. */
export async function unsignalledPods(evictor: Evictor): Promise<string[] | undefined> {
  const pods = await evictor.reload().catch(() => undefined);
  return pods?.filter((pod) => !pod.graceEndsAt && evictor.judge(pod, false).action !== "leave").map(nameOf);
}
