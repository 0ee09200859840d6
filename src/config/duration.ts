import { HOUR, MINUTE, SECOND } from "../base/clock.ts";

const MAX_LENGTH = 64;
const UNITS: ReadonlyArray<[RegExp, number]> = [
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, MINUTE],
  [/^(h|hrs?|hours?)$/, HOUR],
  [/^(d|days?)$/, 24 * HOUR],
];

/** Milliseconds for text like `90s`, `1h30m` or `15 Minutes`. A bare number is refused: its unit would be a guess. */
export function parseDuration(text: string): number | undefined {
  const typed = text.trim().toLowerCase();
  if (typed === "" || typed.length > MAX_LENGTH) return undefined;
  const part = /(\d+(?:\.\d+)?)\s*([a-z]+)\s*/y;
  let total = 0;
  while (part.lastIndex < typed.length) {
    const [, amount, unit = ""] = part.exec(typed) ?? [];
    const size = UNITS.find(([pattern]) => pattern.test(unit))?.[1];
    if (size === undefined) return undefined;
    total += Number(amount) * size;
  }
  return Math.round(total);
}

export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / SECOND));
  const parts = { h: Math.floor(seconds / 3600), m: Math.floor(seconds / 60) % 60, s: seconds % 60 };
  const shown = Object.entries(parts).filter(([, amount]) => amount > 0);
  return shown.map(([unit, amount]) => `${amount}${unit}`).join("") || "0s";
}
