import { stripVTControlCharacters, styleText } from "node:util";
import { createLogUpdate } from "log-update";
import { count } from "../base/text.ts";
import { type Line, printableJson, type Span, textOf, wrapped } from "./text.ts";

export type Stream = NodeJS.WritableStream & { isTTY?: boolean; columns?: number; rows?: number };

const NARROWEST_COLUMN = 24;
/** What is meant to be pasted stays one line. */
const COMMAND = /^(aws|kubectl|node-drainer) /;

/** All output passes through here, so nothing reaches a terminal unescaped. */
export class Terminal {
  /** Lines can be redrawn in place. */
  readonly live: boolean;
  private readonly coloured: boolean;
  private readonly redraw: ReturnType<typeof createLogUpdate>;
  private drawn = false;

  constructor(
    private readonly stream: Stream,
    env: NodeJS.ProcessEnv,
  ) {
    // Nothing can be redrawn on a terminal without a size, such as a CI job's.
    this.live = !!stream.isTTY && env.TERM !== "dumb" && stream.columns !== 0;
    this.coloured = !env.NO_COLOR && (env.FORCE_COLOR ? !["0", "false"].includes(env.FORCE_COLOR) : this.live);
    this.redraw = createLogUpdate(stream, { showCursor: true });
  }

  get width(): number {
    return (this.live && this.stream.columns) || Number.POSITIVE_INFINITY;
  }

  /** For good. What `show` drew is wiped first. */
  print(...lines: Line[]): void {
    if (this.drawn) this.redraw.clear();
    this.drawn = false;
    this.stream.write(lines.map((line) => `${this.render(line)}\n`).join(""));
  }

  /** Until the next output, and only on a live terminal. */
  show(lines: Line[]): void {
    if (!this.live) return;
    this.redraw(this.fitted(lines.flatMap((line) => this.render(line).split("\n"))).join("\n"));
    this.drawn = true;
  }

  json(value: unknown, how?: "one line"): void {
    this.stream.write(`${printableJson(value, how ? undefined : 2)}\n`);
  }

  /** Only what is on the screen can be redrawn, and log-update would cut off the top without a word. */
  private fitted(rows: string[]): string[] {
    // One row is for the cursor, and one to say what is left out.
    let room = (this.stream.rows || Number.POSITIVE_INFINITY) - 2;
    const overflow = rows.findIndex((row) => {
      room -= Math.max(1, Math.ceil(stripVTControlCharacters(row).length / this.width));
      return room < 0;
    });
    return overflow < 0 ? rows : [...rows.slice(0, overflow), `(${count(rows.length - overflow, "more line")})`];
  }

  private render(line: Line): string {
    const [before, last = ""] = [line.slice(0, -1), line.at(-1)];
    const indent = before.map(textOf).join("").length;
    const room = this.width - indent;
    const text = textOf(last);
    const rows = room >= NARROWEST_COLUMN && !COMMAND.test(text) ? wrapped(text, room) : [text];
    const rest = rows.map((row) => this.paint(last, row)).join(`\n${" ".repeat(indent)}`);
    return (before.map((span) => this.paint(span, textOf(span))).join("") + rest).trimEnd();
  }

  private paint(span: Span, text: string): string {
    const plain = typeof span === "string" || !this.coloured || text === "";
    return plain ? text : styleText(span.style, text, { validateStream: false });
  }
}
