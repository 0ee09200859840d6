import { createInterface } from "node:readline/promises";
import { messageOf } from "../base/errors.ts";
import { EXIT } from "./exit.ts";
import { run } from "./run.ts";
import { printable } from "./text.ts";

const { stdin, stdout, stderr, env } = process;
let farewell = (): void => {};

/** Kept connections and a plug-in that hangs must not hold the process, but a slow pipe must get all its output. */
const leave = (code: number): void => void stdout.write("", () => stderr.write("", () => process.exit(code)));

function interrupted(): void {
  farewell();
  leave(EXIT.interrupted);
}

async function confirm(question: string): Promise<boolean> {
  const prompt = createInterface({ input: stdin, output: stderr });
  prompt.on("SIGINT", () => stderr.write("\n", interrupted));
  const closed = new Promise<undefined>((resolve) => prompt.on("close", () => resolve(undefined)));
  const answer = await Promise.race([prompt.question(question).catch(() => undefined), closed]);
  prompt.close();
  if (answer === undefined) stderr.write("\n");
  return /^y(es)?$/i.test(answer?.trim() ?? "");
}

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, interrupted);
process.on("uncaughtException", (error) => {
  stderr.write(`error: ${printable(messageOf(error))}\n`);
  leave(EXIT.unanswered);
});
// The reader has gone, as `head` does. Success is not claimed: the answer, or a roll-out, may not be over.
for (const stream of [stdout, stderr]) stream.on("error", () => process.exit(EXIT.interrupted));

const code = await run(process.argv.slice(2), {
  ...{ stdout, stderr, env },
  confirm: stdin.isTTY && stderr.isTTY ? confirm : undefined,
  onInterrupt(say) {
    farewell = say;
  },
});
leave(code);
