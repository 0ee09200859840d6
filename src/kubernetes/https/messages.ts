import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";

export interface Outgoing {
  method: string;
  url: URL;
  headers: Record<string, string | number>;
  body?: Buffer;
  /** Its reason is a `NoAnswer` where the request ran out of time. */
  signal: AbortSignal;
}

export interface Incoming {
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
  /** Whether a body that has ended without an error was cut short all the same. */
  wasCut(): boolean;
}

export class NoAnswer extends Error {}
