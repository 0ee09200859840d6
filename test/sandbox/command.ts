import { once } from "node:events";
import { buildCli } from "../../esbuild.config.mjs";
import { builtOnce } from "./built-once.ts";
import { kill, spawnTethered } from "./processes.ts";
import type { Sandbox } from "./sandbox.ts";

export const freshCommand = builtOnce("node-drainer.mjs", buildCli);

export interface CommandOptions {
  env?: Record<string, string>;
  /** Runs it in a pseudo-terminal, through util-linux's `script`. Both streams are then `stdout`. */
  terminal?: boolean;
  /** Lets it write to this process's own output, of which nothing is then kept. */
  inherit?: boolean;
}

export const quoted = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;

/** A person at a shell that has nothing but the sandbox's credentials and kubeconfig. */
export class Operator {
  readonly env: Record<string, string>;
  readonly #sandbox: Sandbox;

  constructor(sandbox: Sandbox) {
    this.#sandbox = sandbox;
    this.env = { PATH: process.env.PATH, TERM: "xterm", ...sandbox.operatorEnvironment() };
  }

  /** `stdout` and `stderr` grow while it runs. A string of arguments is split at its spaces. */
  async start(args: string | string[], { env, terminal, inherit }: CommandOptions = {}) {
    // So that what a newer Node.js would warn of shows on this one.
    const node = [process.execPath, "--pending-deprecation"];
    const command = [...node, await freshCommand(), ...(Array.isArray(args) ? args : args.split(" "))];
    const typed = `stty cols 120 rows 40; exec ${command.map(quoted).join(" ")}`;
    // `script` waits for all its children, so the tether must not be one of them.
    const inTerminal = ["/bin/sh", "-c", 'script -qec "$0" /dev/null; exit $?', typed];
    const output = inherit ? "inherit" : "pipe";
    const child = spawnTethered(terminal ? inTerminal : command, {
      env: { ...this.env, ...env },
      stdio: ["pipe", output, output],
    });
    this.#sandbox.onClose(() => kill(child));
    const running = {
      stdout: "",
      stderr: "",
      type: (keys: string) => child.stdin.write(keys),
      interrupt: (signal: NodeJS.Signals = "SIGINT") => child.kill(signal),
      done: once(child, "close").then(([code]) => ({ code, stdout: running.stdout, stderr: running.stderr })),
    };
    for (const stream of ["stdout", "stderr"]) {
      child[stream]?.setEncoding("utf8").on("data", (text) => {
        running[stream] += text;
      });
    }
    return running;
  }

  run = async (args: string | string[], options?: CommandOptions) => (await this.start(args, options)).done;
}
