import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import type { Sandbox } from "../../sandbox/sandbox.ts";

function groupNamed({ aws }: Sandbox, typed: string): string {
  const names = [...aws.account.groups.keys()];
  if (names.includes(typed)) return typed;
  throw new Error(`There is nothing named ${JSON.stringify(typed)}. The groups are ${names.join(", ")}.`);
}

/** The instance of that id or node name, or the oldest in service of that group. */
function instanceNamed(sandbox: Sandbox, typed: string) {
  const { aws } = sandbox;
  const all = [...aws.account.groups.keys()].flatMap((group) => aws.instancesOf(group));
  const named = all.find(({ id, privateDnsName }) => id === typed || `${privateDnsName}.`.startsWith(`${typed}.`));
  const machine = named ?? aws.instancesOf(groupNamed(sandbox, typed), "InService")[0];
  if (!machine) throw new Error(`Group ${typed} has no instance in service. Try: playground scale-out ${typed}`);
  return { ...machine, words: `${machine.id} (${machine.privateDnsName.split(".")[0]})` };
}

/** What AWS or an autoscaler would do by itself. */
const EVENTS = {
  "scale-in": {
    usage: "scale-in GROUP|NODE",
    about: "the group gives up an instance",
    cause(sandbox: Sandbox, typed: string) {
      const { id, group, words } = instanceNamed(sandbox, typed);
      sandbox.aws.scaleIn(id);
      return `Group ${group} gives up ${words}.`;
    },
  },
  "scale-out": {
    usage: "scale-out GROUP",
    about: "the group launches one",
    cause: (sandbox: Sandbox, typed: string) =>
      `Group ${typed} launches ${sandbox.scaleOut(groupNamed(sandbox, typed)).id}.`,
  },
  spot: {
    usage: "spot web|NODE",
    about: "EC2 warns that it takes a Spot instance in two minutes",
    cause(sandbox: Sandbox, typed: string) {
      const { id, spot, words } = instanceNamed(sandbox, typed);
      if (!spot) throw new Error(`${words} is not a Spot instance. Those of group web are.`);
      sandbox.aws.interruptSpot(id);
      return `EC2 takes ${words} in two minutes.`;
    },
  },
  abandon: {
    usage: "abandon GROUP|NODE",
    about: "a drain ends as if its time had run out; kafka then retains the instance",
    cause(sandbox: Sandbox, typed: string) {
      const { aws } = sandbox;
      const drains = aws.actions.filter(({ transition, endedAt }) => transition === "terminate" && !endedAt);
      const drain =
        drains.find(({ group }) => group === typed) ??
        drains.find(({ instanceId }) => instanceId === instanceNamed(sandbox, typed).id);
      if (!drain) throw new Error(`No drain of ${typed} is under way. Try: playground scale-in ${typed}`);
      aws.perform("autoscaling:CompleteLifecycleAction", {
        AutoScalingGroupName: drain.group,
        LifecycleHookName: drain.hook,
        InstanceId: drain.instanceId,
        LifecycleActionResult: "ABANDON",
      });
      return `The drain of ${drain.instanceId} is abandoned.`;
    },
  },
  "new-version": {
    usage: "new-version GROUP",
    about: "its launch template changes, so that there is something to roll",
    cause: (sandbox: Sandbox, typed: string) =>
      `Group ${typed} launches from version ${sandbox.aws.newTemplateVersion(groupNamed(sandbox, typed))}.`,
  },
};

export const EVENT_MENU = Object.values(EVENTS)
  .map(({ usage, about }) => `  playground ${usage.padEnd(21)}${about}`)
  .join("\n");

function answer(sandbox: Sandbox, args: string[]) {
  const [name = "help", typed, ...more] = args.map((word) => word.trim().toLowerCase());
  if (["help", "--help", "-h"].includes(name)) return { code: 0, text: EVENT_MENU };
  if (!Object.hasOwn(EVENTS, name) || !typed || more.length > 0) return { code: 2, text: `Usage:\n${EVENT_MENU}` };
  try {
    return { code: 0, text: EVENTS[name].cause(sandbox, typed) };
  } catch (error) {
    return { code: 2, text: error.message };
  }
}

/** Takes the arguments of the `playground` command on loopback. Returns that command, as a script for Node.js. */
export async function serveEvents(sandbox: Sandbox): Promise<string> {
  const server = createServer(async (request, response) => {
    const args = await json(request).catch(() => []);
    response.end(JSON.stringify(answer(sandbox, [args].flat().map(String))));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  sandbox.onClose(() => server.close().closeAllConnections());
  return `
    const request = { method: "POST", body: JSON.stringify(process.argv.slice(2)) };
    const { code, text } = await (await fetch("http://127.0.0.1:${server.address().port}", request)).json();
    console[code ? "error" : "log"](text);
    process.exitCode = code;
  `;
}
