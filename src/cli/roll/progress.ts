import type { GroupStatus, InstanceStatus, RefreshStatus } from "../../inspect/answers.ts";
import type { Terminal } from "../terminal.ts";
import { indented, type Line, styled, table } from "../text.ts";
import { blockerText, refreshText, stateSpan } from "../views/status.ts";

const BAR_WIDTH = 24;
const MAX_LIVE_ROWS = 12;

/** Prints each change as a line. A terminal gets the waits in a live area below, in place of a line for each. */
export class Progress {
  private states: Map<string, string> | undefined;
  private readonly said = new Map<string, string>();
  private readonly out: Terminal;
  private readonly prefix: string;

  constructor(out: Terminal, prefix: string) {
    this.out = out;
    this.prefix = prefix;
  }

  update(at: string, group: GroupStatus, refresh: RefreshStatus, errors: readonly string[]): void {
    const changes = [...this.instanceChanges(group.instances)];
    if (!this.out.live) {
      for (const { instanceId, wait } of group.instances) {
        const blocker = wait?.attended && wait.blocker;
        if (blocker && this.isNews(instanceId, blocker)) changes.push([`${instanceId} waits for: ${blocker}`]);
      }
      // The command's last word gives the reason for a stop, so the refresh's end need not.
      const text = refreshText(refresh.active ? refresh : { ...refresh, stoppedBecause: null, statusReason: null });
      if (this.isNews("refresh", text)) changes.push([`refresh ${text}`]);
    }
    this.out.print(...changes.map((line) => [styled("dim", `${at.slice(11, 19)}Z ${this.prefix}`), ...line]));
    this.trouble(errors[0]);
  }

  trouble(message: string | undefined): void {
    if (this.isNews("trouble", message ?? "") && message) this.out.print([styled("yellow", "warning: "), message]);
  }

  private isNews(subject: string, text: string): boolean {
    const news = this.said.get(subject) !== text;
    this.said.set(subject, text);
    return news;
  }

  private *instanceChanges(instances: readonly InstanceStatus[]): Generator<Line> {
    const before = this.states;
    const states = new Map(instances.map(({ instanceId, state }) => [instanceId, state]));
    this.states = states;
    for (const id of before?.keys() ?? []) if (!states.has(id)) yield [`${id} `, styled("dim", "gone")];
    for (const instance of instances) {
      const { instanceId, state, node } = instance;
      const changed = before ? before.get(instanceId) !== state : state !== "in-service" && state !== "warm";
      if (changed) yield [`${instanceId} `, stateSpan(instance), node ? ` (${node})` : ""];
    }
  }
}

export function liveLines({ name, instances }: GroupStatus, refresh: RefreshStatus): Line[] {
  const filled = Math.round((BAR_WIDTH * Math.min(100, refresh.percentComplete ?? 0)) / 100);
  const waiting = instances.flatMap((instance) =>
    instance.wait ? [[instance.instanceId, stateSpan(instance), `waits for: ${blockerText(instance.wait)}`]] : [],
  );
  const hidden = waiting.length - MAX_LIVE_ROWS;
  return [
    [
      styled("bold", name),
      " [",
      styled("green", "#".repeat(filled)),
      `${"-".repeat(BAR_WIDTH - filled)}] `,
      refreshText(refresh),
    ],
    ...indented([...table(waiting.slice(0, MAX_LIVE_ROWS)), ...(hidden > 0 ? [[`and ${hidden} more`]] : [])]),
  ];
}
