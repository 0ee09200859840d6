import { isIPv4 } from "node:net";
import { quote } from "../base/text.ts";
import type { NotFound, PlanAnswer, StatusAnswer } from "../inspect/answers.ts";
import { isNotFound } from "../inspect/not-found.ts";
import { found, unknownName } from "./exit.ts";
import type { Source } from "./session.ts";

// From what was typed to the group, instance or node that it names.

const instanceIdIn = (typed: string): string | undefined =>
  /^(?:aws:\/\/.*\/)?(i-(?:[\da-f]{8}|[\da-f]{17}))$/.exec(typed.toLowerCase())?.[1];

/** EC2 names a host after its address, unless its subnet says otherwise. */
const nodeNameIn = (typed: string): string =>
  isIPv4(typed) ? `ip-${typed.replaceAll(".", "-")}` : typed.toLowerCase().replace(/^nodes?\/(?=.)/, "");

const isUntagged = ({ reason }: NotFound): boolean => reason.includes("does not carry the tag");

/** Takes an instance id, a `providerID`, a group's name, or a node's name or address. */
export async function planFor(source: Source, typed: string): Promise<PlanAnswer> {
  const instanceId = instanceIdIn(typed);
  if (instanceId) return found(await source.plan({ instanceId }));
  const asGroup = await source.plan({ group: typed });
  if (!isNotFound(asGroup)) return asGroup;
  if (isUntagged(asGroup)) throw unknownName(asGroup);
  const asNode = await source.plan({ node: nodeNameIn(typed) });
  if (!isNotFound(asNode)) return asNode;
  if (isIPv4(typed)) {
    const reason = `no node is named after ${typed}. Give its name: kubectl get nodes --output wide has the addresses`;
    throw unknownName({ reason, suggestions: [] });
  }
  const hint = /^i-[\da-z]+$/i.test(typed) ? ", and an instance id has 8 or 17 hexadecimal digits" : "";
  throw unknownName({
    reason: `the cluster has no group or node ${quote(typed)}${hint}`,
    suggestions: [...asGroup.suggestions, ...asNode.suggestions],
  });
}

/** Takes only a group's name, and says what any other name stands for. */
export async function statusFor(source: Source, typed?: string): Promise<StatusAnswer> {
  const answer = await source.status(typed);
  if (!isNotFound(answer) || typed === undefined || isUntagged(answer)) return found(answer);
  if (typed.includes(",")) {
    const reason = `${answer.reason}. status takes one group, and roll several with spaces between them`;
    throw unknownName({ reason, suggestions: [] });
  }
  const instanceId = instanceIdIn(typed);
  const plan = await source.plan(instanceId ? { instanceId } : { node: nodeNameIn(typed) }).catch(() => undefined);
  const group = plan && !isNotFound(plan) && plan.nodes[0]?.group;
  if (!group) throw unknownName(answer);
  const reason = `${quote(typed)} is ${instanceId ? "an instance" : "a node"}, and this command takes a group`;
  throw unknownName({ reason, suggestions: [group] });
}
