import { once } from "node:events";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SECOND } from "../../../src/base/clock.ts";
import { freshCommand, quoted } from "../../sandbox/command.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { heading } from "../narrator.ts";
import { buildCluster, GROUPS } from "../playground/cluster.ts";
import { EVENT_MENU, serveEvents } from "../playground/events.ts";

const SWEEP_EVERY_MS = 20 * SECOND;

/** The lines that point a shell at the sandbox, and at nothing else. */
async function prepareShell(sandbox: Sandbox): Promise<{ lines: string; file: string }> {
  const { HOME: directory, ...env } = sandbox.operatorEnvironment();
  const bin = join(directory, "bin");
  mkdirSync(bin);
  const events = join(directory, "playground.mjs");
  writeFileSync(events, await serveEvents(sandbox));
  for (const [name, script] of Object.entries({ "node-drainer": await freshCommand(), playground: events })) {
    writeFileSync(join(bin, name), `#!/bin/sh\nexec ${quoted(process.execPath)} ${quoted(script)} "$@"\n`, {
      mode: 0o700,
    });
  }
  if (sandbox.cluster.kubectl) symlinkSync(sandbox.cluster.kubectl, join(bin, "kubectl"));

  const variables = { ...env, AWS_DEFAULT_REGION: env.AWS_REGION, KUBECACHEDIR: join(directory, "cache") };
  const lines = [
    "unset AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN CLUSTER_NAME",
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${quoted(value)}`),
    `export PATH=${quoted(bin)}:"$PATH"`,
  ].join("\n");
  const file = join(directory, "env.sh");
  writeFileSync(file, `${lines}\n`);
  return { lines, file };
}

export const playground = {
  about: "a cluster that stays up, to try every command and kubectl against",
  clusterName: "prod",
  async play(sandbox: Sandbox, narrator) {
    await buildCluster(sandbox);
    const { lines, file } = await prepareShell(sandbox);

    heading("The cluster prod has four groups");
    for (const { spec, about } of GROUPS) console.log(`  ${spec.name.padEnd(11)}${about}`);
    heading("In a second terminal, paste this");
    console.log(`${lines}\n\n# or run: source ${quoted(file)}`);
    heading("Then make something happen");
    console.log(EVENT_MENU);
    heading("And watch, or step in");
    const commands = ["check", "status --watch", "plan kafka", "pause", "history", "--help"];
    for (const command of commands) console.log(`  node-drainer ${command}`);
    console.log(
      sandbox.cluster.kubectl ? "  kubectl get pods --output wide" : "  (kubectl needs the real control plane)",
    );
    heading("The playground is ready. Ctrl-C ends it and removes everything.");

    narrator.start();
    const stopSweeping = sandbox.sweepEvery(SWEEP_EVERY_MS);
    await Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
    stopSweeping();
    narrator.stop();
  },
};
