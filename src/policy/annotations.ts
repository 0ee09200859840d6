import { quote } from "../base/text.ts";
import { parseDuration } from "../config/duration.ts";
import { ANNOTATIONS, nameOf, type PodView, typed } from "../model/pod.ts";

const isFlag = (value: string): boolean => ["true", "false"].includes(typed(value) ?? "");

/** What each annotation that people set by hand may say. */
const USABLE: Record<string, [be: string, isUsable: (value: string) => boolean]> = {
  [ANNOTATIONS.doNotDisrupt]: [
    '"true", "false" or a duration with a unit, like "30m"',
    (value) => isFlag(value) || parseDuration(value) !== undefined,
  ],
  [ANNOTATIONS.safeToEvict]: [
    '"true", "false" or "on-completion"',
    (value) => isFlag(value) || typed(value) === "on-completion",
  ],
  [ANNOTATIONS.replaceFirst]: ['"true" or "false"', isFlag],
};

export function warningAbout(holder: string, key: string, value: string): string[] {
  const [be, isUsable] = USABLE[key] ?? [];
  return isUsable && !isUsable(value)
    ? [`${holder} has ${key}: ${quote(value)}, which is ignored: it must be ${be}`]
    : [];
}

export const annotationWarnings = (pod: PodView): string[] =>
  Object.entries(pod.annotations).flatMap(([key, value]) => warningAbout(`Pod ${nameOf(pod)}`, key, value));
