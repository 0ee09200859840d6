import { MINUTE, sleep } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import type { GroupStatus, RefreshStatus } from "../../inspect/answers.ts";
import { found } from "../exit.ts";
import type { Session } from "../session.ts";
import { Progress } from "./progress.ts";

/** How long the refresh may be out of sight, as through a network outage. */
const PATIENCE_MS = 5 * MINUTE;

export interface Ended {
  group: GroupStatus;
  refresh: RefreshStatus;
}

/** Shows a refresh until it has ended. Without an id, whichever is the group's newest. Throws if it loses sight of it. */
export async function follow(session: Session, name: string, id: string | undefined, pauseMs: number): Promise<Ended> {
  const { source, clock, out } = session;
  const progress = new Progress(out);
  let ended = false;
  for (let failingSince: number | undefined; ; await sleep(clock, ended && failingSince === undefined ? 0 : pauseMs)) {
    try {
      const { at, groups, errors } = found(await source.status(name));
      const [group] = groups;
      const refresh = group?.refresh;
      if (!refresh || refresh.id !== (id ?? refresh.id)) {
        throw new Error(errors[0] ?? `refresh ${id} is not the group's newest`);
      }
      failingSince = undefined;
      progress.update(at, group, refresh, errors);
      // A status reads the instances and our reason for a stop before the refresh, so the first to show its end is stale.
      if (ended && !refresh.active) return { group, refresh };
      ended = !refresh.active;
    } catch (error) {
      // Describe can lag a moment behind a start, so the first failure is not worth a word.
      if (failingSince !== undefined) progress.trouble(messageOf(error));
      failingSince ??= clock.now();
      if (clock.now() - failingSince >= PATIENCE_MS) throw error;
    }
  }
}
