import { HOUR, MINUTE, SECOND } from "../base/clock.ts";
import { InputError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { formatDuration, parseDuration } from "./duration.ts";

/** Durations are in milliseconds. */
export interface Settings {
  clusterName: string;
  drainTimeout: number;
  onDrainTimeout: "abandon" | "force";
  readyTimeout: number;
  warmUpTimeout: number;
  maxConcurrentDrains?: number;
  replaceUnhealthyAfter?: number;
  hookNames: string[];
  dryRun: boolean;
  waitForJobs: boolean;
  onMaintenanceNotice: "avoid" | "replace";
  kubeconfigSecret?: string;
  notifyTopicArn?: string;
  notifyWebhookUrl?: string;
}

class Unusable extends Error {}
type Parse<T> = (text: string) => T;

function must<T>(value: T | undefined, be: string, text: string): T {
  if (value === undefined) throw new Unusable(`must be ${be}, not ${quote(text)}`);
  return value;
}

const matching =
  (pattern: RegExp, be: string): Parse<string> =>
  (text) =>
    must(pattern.test(text) ? text : undefined, be, text);

const duration =
  (max: number): Parse<number> =>
  (text) => {
    const ms = must(parseDuration(text), "a duration with a unit, like 90s, 15m or 2h", text);
    return must(ms >= SECOND && ms <= max ? ms : undefined, `between 1s and ${formatDuration(max)}`, text);
  };

const oneOf =
  <T extends string>(...words: T[]): Parse<T> =>
  (text) =>
    must(
      words.find((word) => word === text.toLowerCase()),
      words.join(" or "),
      text,
    );

const orOff =
  <T>(parse: Parse<T>): Parse<T | undefined> =>
  (text) =>
    /^(off|none)$/i.test(text) ? undefined : parse(text);

const yesOrNo: Parse<boolean> = (text) =>
  /^(true|yes|on|1)$/i.test(matching(/^(true|yes|on|1|false|no|off|0)$/i, "true or false")(text));

const drainLimit: Parse<number> = (text) => Number(matching(/^([1-9]\d{0,2}|1000)$/, "a number from 1 to 1000")(text));

const hookNames: Parse<string[]> = (text) => {
  const names = text.split(/[\s,;]+/).filter(Boolean);
  must(names.length >= 1 && names.length <= 50 ? names : undefined, "a list of 1 to 50 hook names", text);
  return names.map(matching(/^[\w\-/*]{1,255}$/, "hook names of letters, digits, - _ / and the wildcard *"));
};

// The address is itself the credential, so it is never quoted back.
const webhookUrl: Parse<string> = (text) => {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const local = url?.protocol === "http:" && ["127.0.0.1", "localhost", "[::1]"].includes(url.hostname);
  if (!url || (url.protocol !== "https:" && !local)) throw new Unusable("must be an https:// address");
  if (url.username || url.password) throw new Unusable("must not hold a user name or password");
  return text;
};

/** Throws an `InputError` that names every unusable setting. An empty value counts as unset. */
export function readSettings(env: Record<string, string | undefined>): Settings {
  const problems: string[] = [];
  const read = <T>(name: string, parse: Parse<T>): T | undefined => {
    const text = env[name]?.trim();
    try {
      return text ? parse(text) : undefined;
    } catch (error) {
      if (!(error instanceof Unusable)) throw error;
      problems.push(`${name} ${error.message}`);
      return undefined;
    }
  };
  if (!env.CLUSTER_NAME?.trim()) problems.push("CLUSTER_NAME is required");

  const settings: Settings = {
    clusterName: read("CLUSTER_NAME", matching(/^[a-z\d][\w.-]{0,99}$/i, "the cluster's name (not its ARN)")) ?? "",
    drainTimeout: read("DRAIN_TIMEOUT", duration(48 * HOUR)) ?? HOUR,
    onDrainTimeout: read("ON_DRAIN_TIMEOUT", oneOf("abandon", "force")) ?? "abandon",
    readyTimeout: read("READY_TIMEOUT", duration(8 * HOUR)) ?? 15 * MINUTE,
    warmUpTimeout: read("WARM_UP_TIMEOUT", duration(8 * HOUR)) ?? 5 * MINUTE,
    maxConcurrentDrains: read("MAX_CONCURRENT_DRAINS", orOff(drainLimit)),
    replaceUnhealthyAfter: read("REPLACE_UNHEALTHY_AFTER", orOff(duration(30 * 24 * HOUR))),
    hookNames: read("HOOK_NAMES", hookNames) ?? ["node-drainer*"],
    dryRun: read("DRY_RUN", yesOrNo) ?? false,
    waitForJobs: read("WAIT_FOR_JOBS", yesOrNo) ?? false,
    onMaintenanceNotice: read("ON_MAINTENANCE_NOTICE", oneOf("avoid", "replace")) ?? "avoid",
    kubeconfigSecret: read("KUBECONFIG_SECRET", secretId),
    notifyTopicArn: read(
      "NOTIFY_TOPIC_ARN",
      matching(/^arn:[\w-]+:sns:[\w-]+:\d{12}:[\w-]{1,256}$/, "a standard SNS topic's ARN"),
    ),
    notifyWebhookUrl: read("NOTIFY_WEBHOOK_URL", webhookUrl),
  };
  if (problems.length > 0) throw new InputError(problems.join("; "));
  return settings;
}

// Not quoted back either: a likely mistake is to paste the kubeconfig itself.
function secretId(text: string): string {
  if (!/^[\w/+=.@:!-]{1,2048}$/.test(text)) throw new Unusable("must be the name or ARN of a Secrets Manager secret");
  return text;
}

export function isOurHook({ hookNames }: Pick<Settings, "hookNames">, name: string): boolean {
  return hookNames.some((pattern) => matchesWildcards(pattern, name));
}

function matchesWildcards(pattern: string, name: string): boolean {
  const [first = "", ...rest] = pattern.split("*");
  const last = rest.pop();
  if (last === undefined) return name === first;
  if (!name.startsWith(first)) return false;
  let at = first.length;
  for (const part of rest) {
    const found = name.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return name.slice(at).endsWith(last);
}
