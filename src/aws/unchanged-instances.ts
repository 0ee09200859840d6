import { createHash } from "node:crypto";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type { DescribeAutoScalingGroupsCommand, Instance } from "@aws-sdk/client-auto-scaling";

const [OPEN, CLOSE] = ["<Instances>", "</Instances>"];

/** By group, its instances as this process last parsed them, with a digest of their XML. */
export type ParsedInstances = Map<string, { digest: string; instances: Instance[] }>;

/**
 * Parsing the instances is the largest part of an idle sweep, and few groups change in a minute. AWS is still asked
 * each time, but a list that comes back byte for byte the same is not parsed again.
 */
export function skipUnchangedInstances(command: DescribeAutoScalingGroupsCommand, parsed: ParsedInstances): void {
  /** The digests in this answer, each with its instances if they were left out. */
  const lists = new Map<string, Instance[] | undefined>();

  /** Each list gets its digest as a first member, which finds it again in what the SDK returns. */
  const abridge = (xml: string): string => {
    const known = new Map([...parsed.values()].map(({ digest, instances }) => [digest, instances]));
    let abridged = "";
    let copied = 0;
    for (let open = xml.indexOf(OPEN); open >= 0; open = xml.indexOf(OPEN, copied)) {
      const [start, end] = [open + OPEN.length, xml.indexOf(CLOSE, open)];
      if (end < 0) break;
      const digest = createHash("sha256").update(xml.slice(start, end)).digest("hex");
      lists.set(digest, known.get(digest));
      abridged += `${xml.slice(copied, start)}<member><InstanceId>${digest}</InstanceId></member>`;
      copied = known.has(digest) ? end : start;
    }
    return abridged + xml.slice(copied);
  };

  command.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const response = result.response as { body: Readable | Buffer };
      response.body = Buffer.from(abridge(await text(response.body as Readable)));
      return result;
    },
    { step: "deserialize", priority: "low" },
  );
  command.middlewareStack.add((next) => async (args) => {
    const result = await next(args);
    for (const group of result.output.AutoScalingGroups ?? []) {
      const [{ InstanceId: digest = "" } = {}, ...rest] = group.Instances ?? [];
      if (!lists.has(digest)) continue;
      group.Instances = lists.get(digest) ?? rest;
      parsed.set(group.AutoScalingGroupName ?? "", { digest, instances: group.Instances });
    }
    return result;
  });
}
