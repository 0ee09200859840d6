import { MINUTE, sleep } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import type { GroupStatus, RefreshStatus, StatusAnswer } from "../../inspect/answers.ts";
import { found } from "../exit.ts";
import type { Session } from "../session.ts";
import type { Line } from "../text.ts";
import type { RollOptions } from "./options.ts";
import { liveLines, Progress } from "./progress.ts";

/** How long the refresh may be out of sight, as through a network outage. */
const PATIENCE_MS = 5 * MINUTE;

export interface Ended {
  group: GroupStatus;
  refresh: RefreshStatus;
}

/** Shows refreshes, several at once if need be. */
export class Follower {
  private sharedLook: Promise<StatusAnswer> | undefined;
  private readonly live = new Map<string, Line[]>();
  private readonly session: Session;
  private readonly options: RollOptions;

  constructor(session: Session, options: RollOptions) {
    this.session = session;
    this.options = options;
  }

  /** Until it has ended. Without an id, whichever is the group's newest. Throws if it loses sight of it. */
  follow(name: string, id: string | undefined): Promise<Ended> {
    return this.untilEnded(name, id).finally(() => this.live.delete(name));
  }

  private async untilEnded(name: string, id: string | undefined): Promise<Ended> {
    const { clock, out } = this.session;
    const progress = new Progress(out, this.options.parallel ? `${name}: ` : "");
    let ended = false;
    for (let failingSince: number | undefined; ; await this.pause(ended && failingSince === undefined)) {
      try {
        const { at, groups, errors } = await this.look(name);
        const group = this.options.parallel ? groups.find((each) => each.name === name) : groups[0];
        const refresh = group?.refresh;
        if (!refresh || refresh.id !== (id ?? refresh.id)) {
          throw new Error(errors[0] ?? `refresh ${id} is not the group's newest`);
        }
        failingSince = undefined;
        progress.update(at, group, refresh, errors);
        out.show([...this.live.set(name, liveLines(group, refresh)).values()].flat());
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

  private pause(skip: boolean): Promise<void> {
    const { clock } = this.session;
    const { intervalMs, parallel } = this.options;
    // In step with the other groups, so that they share their next look.
    return sleep(clock, skip ? 0 : intervalMs - (parallel ? clock.now() % intervalMs : 0));
  }

  private look(name: string): Promise<StatusAnswer> {
    const { source } = this.session;
    if (!this.options.parallel) return source.status(name).then(found);
    this.sharedLook ??= source
      .status()
      .then(found)
      .finally(() => {
        this.sharedLook = undefined;
      });
    return this.sharedLook;
  }
}
