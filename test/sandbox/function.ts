import { randomUUID } from "node:crypto";
import { buildLambda } from "../../esbuild.config.mjs";
import { MINUTE } from "../../src/base/clock.ts";
import { builtOnce } from "./built-once.ts";
import { Environment, type Result } from "./function/environment.ts";

/** A line of output: its JSON, or `{ text }` where it is none. */
export type LogLine = Record<string, unknown>;

export interface Invocation {
  requestId: string;
  payload: unknown;
  cold: boolean;
  logs: LogLine[];
  /** Never rejects. */
  done: Promise<Result>;
  /** Set once it is done. */
  result?: Result;
  /** `kill()`, `freeze()` and `thaw()` its process. */
  environment: Environment;
}

export interface FunctionOptions {
  arn: string;
  bundle: string;
  /** All of its environment: nothing is inherited. */
  env: Record<string, string>;
  timeoutMs?: number;
}

export const freshBundle = builtOnce("index.mjs", buildLambda);

/** Runs a bundle as Lambda would: a warm process if one is free, else a new one. */
export class LambdaFunction {
  readonly arn: string;
  readonly name: string;
  readonly invocations: Invocation[] = [];
  readonly logs: LogLine[] = [];
  timeoutMs: number;
  /** How far the date is ahead in invocations that start from now on. */
  clockAheadMs = 0;
  /** How much of one processor they get. Default: all there is. */
  processorShare?: number;
  #options: FunctionOptions;
  #warm: Environment[] = [];
  #closed = false;
  readonly #listeners = new Set<(line: LogLine, invocation?: Invocation) => void>();
  /** Every process, with its latest invocation. */
  readonly #latest = new Map<Environment, Invocation | undefined>();

  constructor(options: FunctionOptions) {
    this.#options = options;
    this.arn = options.arn;
    this.name = options.arn.split(":").at(-1);
    this.timeoutMs = options.timeoutMs ?? 15 * MINUTE;
  }

  start(payload: unknown, { timeoutMs = this.timeoutMs } = {}): Invocation {
    if (this.#closed) throw new Error(`${this.name} was invoked after the sandbox had closed`);
    this.#warm = this.#warm.filter(({ alive }) => alive);
    const options = this.#options;
    const cold = this.#warm.length === 0;
    const environment = this.#warm.pop() ?? this.#newEnvironment();
    const requestId = randomUUID();
    const context = {
      awsRequestId: requestId,
      invokedFunctionArn: this.arn,
      functionName: this.name,
      functionVersion: "$LATEST",
      memoryLimitInMB: "256",
      logGroupName: `/aws/lambda/${this.name}`,
    };
    const { clockAheadMs, processorShare } = this;
    const done = environment.run({ payload, context, timeoutMs, clockAheadMs, processorShare }).then((result) => {
      invocation.result = result;
      if (options === this.#options && environment.alive) {
        environment.freeze();
        this.#warm.push(environment);
      } else environment.kill();
      return result;
    });
    const invocation: Invocation = { requestId, payload, cold, logs: [], done, environment };
    this.#latest.set(environment, invocation);
    this.invocations.push(invocation);
    return invocation;
  }

  /** The handler's answer. Throws where the invocation fails. */
  async invoke(payload: unknown, options?: { timeoutMs?: number }) {
    const { answer, error } = await this.start(payload, options).done;
    if (error) throw Object.assign(new Error(error.errorMessage), { name: error.errorType });
    return answer;
  }

  /** Has warm processes ready, as provisioned concurrency does. */
  async provision(count: number) {
    const environments = Array.from({ length: count }, () => this.#newEnvironment());
    await Promise.all(environments.map(({ loaded }) => loaded));
    this.#warm.push(...environments);
  }

  /** Changes environment variables. As in Lambda, every later invocation gets a new process. */
  configure(env: Record<string, string>) {
    this.#options = { ...this.#options, env: { ...this.#options.env, ...env } };
    for (const environment of this.#warm) environment.kill();
  }

  /** Replaces the code. Invocations that are running go on with the old. */
  deploy(bundle: string) {
    this.#options = { ...this.#options, bundle };
    for (const environment of this.#warm.splice(0)) environment.kill();
  }

  onLog(listener: (line: LogLine, invocation: Invocation) => void) {
    this.#listeners.add(listener);
  }

  running = () => this.invocations.filter(({ result }) => !result);

  /** Resolves once no invocation is running. */
  async idle() {
    while (this.running().length > 0) await Promise.all(this.running().map(({ done }) => done));
  }

  async close() {
    this.#closed = true;
    await Promise.all([...this.#latest.keys()].map((environment) => environment.kill()));
    await this.idle();
  }

  #newEnvironment() {
    const { bundle, env } = this.#options;
    const lambdaEnv = { AWS_LAMBDA_FUNCTION_NAME: this.name, AWS_LAMBDA_FUNCTION_MEMORY_SIZE: "256", TZ: "UTC" };
    const environment = new Environment(bundle, { ...lambdaEnv, ...env }, (text) => {
      const line = parseLine(text);
      const invocation = this.#latest.get(environment);
      invocation?.logs.push(line);
      this.logs.push(line);
      for (const listener of this.#listeners) listener(line, invocation);
    });
    this.#latest.set(environment, undefined);
    return environment;
  }
}

function parseLine(text: string): LogLine {
  try {
    return text.startsWith("{") ? JSON.parse(text) : { text };
  } catch {
    return { text };
  }
}
