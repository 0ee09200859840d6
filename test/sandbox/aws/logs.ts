import { HOUR } from "../../../src/base/clock.ts";
import type { Account } from "./account.ts";
import { AwsError } from "./errors.ts";
import { TokenBucket } from "./token-bucket.ts";

const PAGE = { events: 10_000, bytes: 1_048_576, bytesPerEvent: 26 };
/** A page ends after this many events were looked at, so that it may be short or empty and still have a next one. */
const SCANNED_PER_PAGE = 500;
const TOKEN_LIFE_MS = 24 * HOUR;
/** The lowest quota of any region. */
const SEARCHES = { burst: 5, perSecond: 5 };

const invalid = (message: string) => new AwsError("InvalidParameterException", message);

function fieldsOf(message: string) {
  try {
    return JSON.parse(message);
  } catch {
    return undefined;
  }
}

/** JSON patterns of `$.field = "text"` joined by `&&`. As in CloudWatch, case matters and `*` is a wildcard. */
function matcherFor(pattern = ""): (message: string) => boolean {
  if (pattern === "") return () => true;
  const terms = /^\{(.*)\}$/s.exec(pattern)?.[1].split("&&");
  const parsed = terms?.map((term) => /^\s*\$\.(\w+)\s*=\s*"([^"]*)"\s*$/.exec(term));
  if (pattern.length > 1024 || !parsed?.every(Boolean)) throw invalid("Invalid filter pattern");
  const wanted = parsed.map(([, field, text]) => ({
    field,
    value: new RegExp(`^${text.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`),
  }));
  return (message) => {
    const fields = fieldsOf(message);
    return wanted.every(({ field, value }) => typeof fields?.[field] === "string" && value.test(fields[field]));
  };
}

/** CloudWatch Logs. A line can be found only some time after it was written, and not past its group's retention. */
export class Logs {
  readonly #account: Account;
  readonly #groups = new Map<string, { retentionMs: number; events: object[] }>();
  readonly #searches = new TokenBucket();

  constructor(account: Account) {
    this.#account = account;
  }

  createGroup(name: string, retentionDays = 30) {
    if (!this.#groups.has(name)) this.#groups.set(name, { retentionMs: retentionDays * 24 * HOUR, events: [] });
  }

  /** As Lambda hands over a line of standard output: with its line end. */
  put(group: string, logStreamName: string, line: string) {
    const { clock, timing } = this.#account;
    const { events } = this.#groups.get(group);
    const timestamp = Math.floor(clock.now());
    const ingestionTime = timestamp + timing.logDelivery;
    events.push({ logStreamName, timestamp, message: `${line}\n`, ingestionTime, eventId: `${events.length}` });
  }

  filter({ logGroupName, filterPattern, startTime = 0, endTime = Infinity, limit = PAGE.events, nextToken }) {
    const now = this.#account.clock.now();
    if (!this.#searches.take(SEARCHES, now)) throw new AwsError("ThrottlingException", "Rate exceeded");
    if (!/^[.\-_/#A-Za-z0-9]{1,512}$/.test(logGroupName ?? "")) throw invalid("Invalid value at 'logGroupName'");
    if (!Number.isInteger(startTime) || startTime < 0) throw invalid("Invalid value at 'startTime'");
    if (!(limit >= 1 && limit <= PAGE.events)) throw invalid("Invalid value at 'limit'");
    const group = this.#groups.get(logGroupName);
    if (!group) throw new AwsError("ResourceNotFoundException", "The specified log group does not exist.");
    const matches = matcherFor(filterPattern);
    const [from, issuedAt] = nextToken?.split("/").map(Number) ?? [0, now];
    if (!(now - issuedAt < TOKEN_LIFE_MS)) throw invalid("The specified nextToken is invalid.");

    const oldest = Math.max(startTime, now - group.retentionMs);
    const events = [];
    let [at, bytes, scanned] = [from, 0, 0];
    for (; at < group.events.length && scanned < SCANNED_PER_PAGE && events.length < limit; at++) {
      const event = group.events[at];
      if (event.timestamp < oldest || event.timestamp > endTime || event.ingestionTime > now) continue;
      scanned++;
      if (!matches(event.message)) continue;
      bytes += Buffer.byteLength(event.message) + PAGE.bytesPerEvent;
      if (bytes > PAGE.bytes) break;
      events.push(event);
    }
    return { events, searchedLogStreams: [], nextToken: at < group.events.length ? `${at}/${now}` : undefined };
  }
}
