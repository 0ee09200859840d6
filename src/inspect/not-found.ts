import leven from "leven";
import { quote } from "../base/text.ts";
import { carriesClusterTag, type Group } from "../model/group.ts";
import type { NotFound } from "./answers.ts";
import type { Inspection } from "./inspection.ts";

/** The names that someone who typed `typed` most likely meant: the nearest misspellings, or those that contain it. */
export function likelyMeant(typed: string, names: Iterable<string>): string[] {
  const wanted = typed.toLowerCase();
  const distanceTo = (name: string): number => {
    if (wanted.length >= 3 && name.includes(wanted)) return name.split(".")[0] === wanted ? 0 : 1;
    return Math.min(leven(wanted, name), leven(wanted, name.split(".")[0] ?? ""));
  };
  const tolerated = Math.min(3, Math.ceil(wanted.length / 4));
  const near = [...new Set(names)]
    .map((name) => ({ name, distance: distanceTo(name.toLowerCase()) }))
    .filter(({ distance }) => distance <= tolerated);
  const nearest = Math.min(...near.map(({ distance }) => distance));
  return near.flatMap(({ name, distance }) => (distance === nearest ? name : [])).slice(0, 3);
}

export const notFound = (reason: string, typed: string, names: Iterable<string>): NotFound => ({
  outcome: "not-found",
  reason,
  suggestions: likelyMeant(typed, names),
});

export const isNotFound = (answer: object): answer is NotFound => "outcome" in answer && answer.outcome === "not-found";

export async function findGroup({ cloud, settings }: Inspection, name: string): Promise<Group | NotFound> {
  const { clusterName } = settings;
  const group = await cloud.groups.named(name);
  if (group && carriesClusterTag(group.tags, clusterName)) return group;
  if (group) return notFound(`group ${quote(name)} does not carry the tag of cluster ${clusterName}`, name, []);
  const names = (await cloud.groups.ofCluster(clusterName)).map((each) => each.name);
  // An ARN is not taken for the name in it, as it may be of another account or region.
  const meant = name.replace(/^arn:.*:autoScalingGroupName\//, "");
  return notFound(`cluster ${clusterName} has no group ${quote(name)}`, meant, names);
}
