import { SECOND, toTheSecond } from "../../base/clock.ts";
import { count } from "../../base/text.ts";
import { formatDuration } from "../../config/duration.ts";
import type { Cost, HistoryAnswer } from "../../inspect/history.ts";
import type { FinishedWait } from "../../model/finished-wait.ts";
import { heading, indented, type Line, type Span, styled, table } from "../text.ts";
import { EC2_DOMAIN } from "./status.ts";

const RANKED = 10;

const lasting = (seconds: number): string => formatDuration(seconds * SECOND);
const someOf = (names: readonly string[], all: number): string =>
  [...names, ...(all > names.length ? [`${all - names.length} more`] : [])].join(", ");

function costsOf(secondsBy: Record<string, number>): string {
  const costs = Object.entries(secondsBy).filter(([, seconds]) => seconds >= 1);
  return costs
    .sort(([, a], [, b]) => b - a)
    .map(([name, seconds]) => `${name} ${lasting(seconds)}`)
    .join(", ");
}

function waitRow({ endedAt, instanceId, group, node, work, result, seconds, pods }: FinishedWait): Span[] {
  const fates = Object.entries(pods ?? {}).flatMap(([fate, amount]) => (amount > 0 ? `${amount} ${fate}` : []));
  const style = result === "ABANDON" || pods?.lost ? "red" : result === "ENDED" || pods?.forced ? "yellow" : "green";
  const name = node?.replace(EC2_DOMAIN, "") ?? "-";
  const outcome = [styled(style, result), lasting(seconds), fates.join(", ") || "-"];
  return [toTheSecond(endedAt), instanceId, group, name, work, ...outcome];
}

function detailLines(wait: FinishedWait): Line[] {
  const { result, reason, pods } = wait;
  const details: Array<[string, string]> = [
    ["why:", result === "ABANDON" || result === "ENDED" || pods?.lost || pods?.forced ? reason : ""],
    ["waited for:", costsOf(wait.waits)],
    ["budgets:", costsOf(wait.budgets)],
    ["forced:", someOf(wait.forcedPods, pods?.forced ?? 0)],
    ["lost:", someOf(wait.lostPods, pods?.lost ?? 0)],
    ["no Ready pod:", wait.darkWorkloads.join(", ")],
  ];
  return indented(table(details.filter(([, text]) => text)));
}

function rankingLines(title: string, column: string, costs: readonly Cost[]): Line[] {
  const rows = costs
    .filter(({ seconds }) => seconds >= 1)
    .slice(0, RANKED)
    .map(({ name, seconds, waits, longestSeconds }) => [name, lasting(seconds), `${waits}`, lasting(longestSeconds)]);
  if (rows.length === 0) return [];
  return [[], [styled("bold", title)], ...indented(table([heading(column, "TOTAL", "TIMES", "LONGEST"), ...rows]))];
}

export function historyLines({ since, waits, budgets, kinds }: HistoryAnswer): Line[] {
  const titles = heading("ENDED", "INSTANCE", "GROUP", "NODE", "WORK", "RESULT", "TOOK", "PODS");
  const [head = [], ...rows] = table([titles, ...waits.map(waitRow)]);
  return [
    [styled("bold", `${count(waits.length, "wait")} finished since ${toTheSecond(since)}`)],
    ...indented([head, ...waits.flatMap((wait, index) => [rows[index] ?? [], ...detailLines(wait)])]),
    ...rankingLines("What was waited for", "KIND", kinds),
    ...rankingLines("The PodDisruptionBudgets that cost the most time", "BUDGET", budgets),
  ];
}
