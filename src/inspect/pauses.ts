import { toTheSecond } from "../base/clock.ts";
import { controlsIn, type Pause, pausedWhat } from "../state/controls.ts";
import type { Reader } from "../worker/runtime.ts";

/** For a passing remark only: `status` and the check of the cluster say when the Leases cannot be read. */
export async function standingPauses({ cluster }: Reader): Promise<Pause[]> {
  return controlsIn(await cluster.leases.all().catch(() => [])).pauses.filter(({ until }) => !until);
}

export const describePause = (pause: Pause): string =>
  `${pausedWhat(pause)}, paused by ${pause.by} at ${toTheSecond(pause.at)}`;
