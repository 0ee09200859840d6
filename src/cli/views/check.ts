import { unique } from "../../base/collections.ts";
import { count } from "../../base/text.ts";
import type { CheckAnswer, Finding } from "../../inspect/answers.ts";
import { indented, type Line, type Style, styled, table } from "../text.ts";

const STYLES: Record<Finding["level"], Style> = { ok: "green", warning: "yellow", error: "red" };

/** Under a heading for the cluster, and one for each group. */
export function findingLines(cluster: string, findings: readonly Finding[]): Line[] {
  return unique(findings.map(({ group }) => group)).flatMap((group) => {
    const rows = findings
      .filter((finding) => finding.group === group)
      .flatMap(({ level, check, message, fix }) => [
        [styled(STYLES[level], level), check, message],
        ...(fix ? [["", styled("dim", "fix:"), styled("cyan", fix)]] : []),
      ]);
    return [[styled("bold", group === null ? `Cluster ${cluster}` : `Group ${group}`)], ...indented(table(rows)), []];
  });
}

export function checkLines({ cluster, findings, ok, askedBy }: CheckAnswer): Line[] {
  const amount = (level: Finding["level"]) => count(findings.filter((each) => each.level === level).length, level);
  const verdict = ok
    ? styled("green", `The set-up is sound, with ${amount("warning")}.`)
    : styled("red", `The set-up is not sound: ${amount("error")}, ${amount("warning")}.`);
  const untested = "The function's own role and network path were not tested: --function does that.";
  return [
    ...findingLines(cluster, findings),
    [verdict],
    ...(askedBy === "operator" ? [[styled("dim", untested)]] : []),
  ];
}
