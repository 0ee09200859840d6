import { createInterface } from "node:readline/promises";
import { Command } from "commander";
import { count, quote } from "../../src/base/text.ts";
import { parseDuration } from "../../src/config/duration.ts";
import { follow, say, type Trial } from "./follow.ts";
import { drainerEvents, nodeNames, podsThatMustGo, readGroup, terminate } from "./observe.ts";
import { assertDrained, functionFor } from "./preflight.ts";

interface Options {
  function?: string;
  instance?: string;
  timeout: string;
  yes?: boolean;
}

const [PASSED, FAILED, NOT_TRIED] = [0, 1, 2];

/** The first instance that has something to drain, for an empty node would prove nothing. */
async function choose(group: string, inService: string[], wanted: string | undefined): Promise<Trial> {
  if (wanted && !inService.includes(wanted)) throw new Error(`${wanted} is not in service in ${group}.`);

  const nodes = await nodeNames();
  const candidates = (wanted ? [wanted] : inService).filter((instance) => nodes.has(instance));
  const subject = wanted ?? `an instance of ${group}`;
  if (candidates.length === 0) throw new Error(`No node of kubectl's current cluster is ${subject}.`);
  for (const instance of candidates) {
    const node = nodes.get(instance) ?? "";
    const pods = await podsThatMustGo(node);
    if (pods.length === 0) continue;
    return { instance, node, pods, oldEvents: (await drainerEvents(node)).map(({ metadata }) => metadata.uid) };
  }
  throw new Error(`No pod to move runs on ${subject}, so a drain would prove nothing. Start a Deployment there first.`);
}

async function agrees(): Promise<boolean> {
  process.stdout.write("Type yes to go on: ");
  for await (const line of createInterface({ input: process.stdin })) return /^y(es)?$/i.test(line.trim());
  return false;
}

async function tryScaleIn(group: string, options: Options) {
  const timeoutMs = parseDuration(options.timeout);
  if (!timeoutMs) throw new Error(`--timeout must read like 90s or 15m, not ${quote(options.timeout)}.`);
  const { inService, tags } = await readGroup(group);
  await assertDrained(group, options.function ?? functionFor(group, tags));
  const trial = await choose(group, inService, options.instance);
  say(`This terminates ${trial.instance} (node ${trial.node}), and ${group} launches another in its place.`);
  say(`${count(trial.pods.length, "pod")} must move:\n${trial.pods.map((pod) => `  ${pod}`).join("\n")}`);
  if (!options.yes && !(await agrees())) throw new Error("Nothing was changed.");

  await terminate(trial.instance);
  const failure = await follow(trial, timeoutMs);
  say(failure ? `FAIL: ${failure}` : `PASS: ${trial.instance} was held until its pods had left.`);
  return failure ? FAILED : PASSED;
}

const command = new Command("npm run try-scale-in --")
  .description("Terminates one real instance of a group, and tells whether node-drainer drained its node first.")
  .argument("<group>", "the Auto Scaling group's name")
  .option("--function <name>", "the deployed function (default: node-drainer-CLUSTER, from the group's tags)")
  .option("--instance <id>", "the instance to terminate (default: the first that has a pod to move)")
  .option("--timeout <duration>", "how long to follow the drain", "15m")
  .option("--yes", "do not ask first")
  .addHelpText(
    "after",
    "\nUses your AWS profile and kubectl's current context. Exits 0: passed, 1: failed, 2: not tried.",
  )
  .exitOverride(({ exitCode }) => process.exit(exitCode && NOT_TRIED))
  .parse();

process.exitCode = await tryScaleIn(command.args[0] ?? "", command.opts()).catch((error: Error) => {
  console.error(error.message.trim());
  return NOT_TRIED;
});
