import type { ChildProcess } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { hasExited, kill, spawnTethered } from "../processes.ts";

const RUNTIME = fileURLToPath(new URL("runtime.mjs", import.meta.url));
const RESULT_PREFIX = "RUNTIME ";
/** What Lambda's Node.js runtime derives from a memory size of 256 MB. */
const HEAP_LIMITS = ["--max-semi-space-size=12", "--max-old-space-size=231"];

export interface Result {
  answer?: unknown;
  /** `Sandbox.Timedout` and `Runtime.ExitError` come from the runtime, any other type from the handler. */
  error?: { errorType: string; errorMessage: string };
  durationMs?: number;
  /** Processor time of this invocation, the loading left out. */
  cpuMs?: number;
  /** How long this process took to load the bundle. */
  loadMs?: number;
  /** Of this process, over all its invocations so far. */
  peakMemoryMb?: number;
}

interface Job {
  payload: unknown;
  context: object;
  timeoutMs: number;
  clockAheadMs: number;
  processorShare?: number;
}

/** One execution environment: a process that serves one invocation at a time and is frozen in between. */
export class Environment {
  /** Resolves once the bundle is loaded. Only for an environment that has not been run yet. */
  readonly loaded: Promise<unknown>;
  readonly #child: ChildProcess;
  #killed = false;
  #onRuntime: (message: Result & { loaded?: true; started?: true }) => void;

  constructor(bundle: string, env: Record<string, string>, onLine: (line: string) => void) {
    const command = [process.execPath, ...HEAP_LIMITS, RUNTIME, bundle, RESULT_PREFIX];
    this.#child = spawnTethered(command, { env, stdio: ["pipe", "pipe", "pipe"] });
    this.loaded = new Promise((resolve) => {
      this.#onRuntime = resolve;
    });
    this.#child.stdin.on("error", () => {});
    for (const input of [this.#child.stdout, this.#child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        if (!line.startsWith(RESULT_PREFIX)) onLine(line);
        // A kill can cut the last line short.
        else if (line.endsWith("}")) this.#onRuntime(JSON.parse(line.slice(RESULT_PREFIX.length)));
      });
    }
    this.#child.once("close", (code, signal) => {
      const errorMessage = `Runtime exited with ${signal ?? `status ${code}`}`;
      this.#onRuntime({ error: { errorType: "Runtime.ExitError", errorMessage } });
    });
  }

  get alive() {
    return !hasExited(this.#child) && !this.#killed;
  }

  /** As in Lambda, the time limit starts once the bundle is loaded. */
  run(job: Job): Promise<Result> {
    const { timeoutMs } = job;
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout;
      const timeOut = () => {
        const errorMessage = `Task timed out after ${(timeoutMs / 1000).toFixed(2)} seconds`;
        resolve({ error: { errorType: "Sandbox.Timedout", errorMessage }, durationMs: timeoutMs });
        this.kill();
      };
      this.#onRuntime = (message) => {
        if (message.loaded) return;
        clearTimeout(timer);
        if (message.started) timer = setTimeout(timeOut, timeoutMs);
        else resolve(message);
      };
      this.thaw();
      this.#child.stdin.write(`${JSON.stringify(job)}\n`);
    });
  }

  freeze = () => this.#child.kill("SIGSTOP");
  thaw = () => this.#child.kill("SIGCONT");

  kill() {
    this.#killed = true;
    return kill(this.#child);
  }
}
