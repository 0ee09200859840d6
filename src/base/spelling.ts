import leven from "leven";

/** Two neighbouring letters that are swapped are one slip of the hand, not two. */
function slipsBetween(typed: string, name: string): number {
  const at = typed.split("").findIndex((letter, index) => letter !== name[index]);
  const swapped = typed.slice(0, at) + typed.charAt(at + 1) + typed.charAt(at) + typed.slice(at + 2);
  return Math.min(leven(typed, name), at < 0 ? Number.POSITIVE_INFINITY : 1 + leven(swapped, name));
}

/** The names that someone who typed `typed` most likely meant: the nearest misspellings, or those that contain it. */
export function likelyMeant(typed: string, names: Iterable<string>): string[] {
  const wanted = typed.toLowerCase();
  const distanceTo = (name: string): number => {
    if (wanted.length >= 3 && name.includes(wanted)) return name.split(".")[0] === wanted ? 0 : 1;
    return Math.min(slipsBetween(wanted, name), slipsBetween(wanted, name.split(".")[0] ?? ""));
  };
  const tolerated = Math.min(3, Math.ceil(wanted.length / 4));
  const near = [...new Set(names)]
    .map((name) => ({ name, distance: distanceTo(name.toLowerCase()) }))
    .filter(({ distance }) => distance <= tolerated);
  const nearest = Math.min(...near.map(({ distance }) => distance));
  return near.flatMap(({ name, distance }) => (distance === nearest ? name : [])).slice(0, 3);
}
