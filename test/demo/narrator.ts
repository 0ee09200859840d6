import { styleText } from "node:util";
import { FUNCTION_KEY, type Sandbox } from "../sandbox/sandbox.ts";

const COLOURS = { aws: "yellow", node: "blue", pod: "green", drainer: "magenta" };
const colourful = process.stdout.isTTY && !process.env.NO_COLOR;
const paint = (style, text: string) => (colourful ? styleText(style, text) : text);

export const heading = (text: string) => console.log(`\n${paint("bold", text)}`);

/** Tells what happens in the sandbox, one line each, as seen from outside the function. */
export class Narrator {
  readonly #sandbox: Sandbox;
  readonly #told = new Set<string>();
  #startedAt?: number;
  #waiting?: NodeJS.Timeout;

  constructor(sandbox: Sandbox) {
    this.#sandbox = sandbox;
  }

  say(source: keyof typeof COLOURS, text: string) {
    if (this.#startedAt === undefined) return;
    const time = `${((Date.now() - this.#startedAt) / 1000).toFixed(1)}s`.padStart(6);
    console.log(`${paint("dim", time)}  ${paint(COLOURS[source], source.padEnd(7))}  ${this.#shorten(text)}`);
  }

  start() {
    const { aws, kubelets, fn } = this.#sandbox;
    this.#startedAt = Date.now();
    aws.onState(
      ({ instanceId, state }) =>
        /(Wait|InService|Stopped|Terminated)$/.test(state) && this.say("aws", `${instanceId} is ${state}`),
    );
    aws.onCall((call) => call.caller === FUNCTION_KEY && !call.error && this.#tellCall(call));
    kubelets.onRun(({ name, node, signalledAt, end }) => {
      if (end) this.say("pod", `${name} ${end === "cut-off" ? "went down with the machine" : "has stopped"}`);
      else this.say("pod", signalledAt ? `${name} is shutting down` : `${name} runs on ${node}`);
    });
    fn.onLog(({ message, record }) => message && !record && this.#tellLog(message));
    this.#followNodes();
  }

  stop() {
    this.#startedAt = undefined;
  }

  /** Leaves out what the other sources tell already, and waits that are over before they could be read. */
  #tellLog(message: string) {
    if (/^(Heartbeat|Evicted)/.test(message) || this.#told.has(message)) return;
    // Every sweep logs it again.
    if (message.startsWith("Unprotected")) this.#told.add(message);
    clearTimeout(this.#waiting);
    if (message.startsWith("Waiting")) this.#waiting = setTimeout(() => this.say("drainer", message), 900);
    else this.say("drainer", message);
  }

  #tellCall({ action, input }) {
    if (action.endsWith("Heartbeat")) this.say("aws", `heartbeat for ${input.LifecycleHookName}`);
    if (action.endsWith("CompleteLifecycleAction")) {
      this.say("aws", `${input.LifecycleHookName} completed with ${paint("bold", input.LifecycleActionResult)}`);
    }
  }

  #followNodes() {
    const known = new Map();
    const stop = this.#sandbox.kube.follow("/api/v1/nodes", {}, ({ metadata: { name }, spec, status }, gone) => {
      const ready = status.conditions.some((condition) => condition.type === "Ready" && condition.status === "True");
      const state = gone ? "removed" : `${ready ? "Ready" : "not Ready"}${spec.unschedulable ? " and cordoned" : ""}`;
      if (state !== (known.get(name) ?? "Ready")) this.say("node", `${name} is ${state}`);
      known.set(name, state);
    });
    this.#sandbox.onClose(stop);
  }

  #shorten = (text: string) => text.replaceAll(`.${this.#sandbox.aws.account.region}.compute.internal`, "");
}
