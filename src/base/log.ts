import { type Clock, iso } from "./clock.ts";

export type Write = (line: Record<string, unknown>) => void;
type Fields = Record<string, unknown>;

/** One JSON object a line, so that text from a cluster or an event can never pass for a line of its own. */
export class Log {
  constructor(
    private readonly write: Write,
    private readonly clock: Clock,
    private readonly fields: () => Fields = () => ({}),
  ) {}

  /** A function is asked anew for each line. */
  with(fields: Fields | (() => Fields)): Log {
    return new Log(this.write, this.clock, () => ({
      ...this.fields(),
      ...(typeof fields === "function" ? fields() : fields),
    }));
  }

  info(message: string, fields?: Fields): void {
    this.line("info", message, fields);
  }

  warn(message: string, fields?: Fields): void {
    this.line("warn", message, fields);
  }

  error(message: string, fields?: Fields): void {
    this.line("error", message, fields);
  }

  private line(level: string, message: string, fields: Fields | undefined): void {
    this.write({ timestamp: iso(this.clock.now()), level, message, ...this.fields(), ...fields });
  }
}
