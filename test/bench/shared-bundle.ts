import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { freshBundle } from "../sandbox/function.ts";

/** Lambda gives each invocation a process. A hundred on this machine's processors would only measure the queue. */
export const INVOCATIONS_PER_PROCESS = 25;

/** The real bundle, with a list of events standing for that many invocations at once. It answers with their failures. */
export async function sharedBundle() {
  const path = join(dirname(await freshBundle()), "shared.mjs");
  const source = `import { handler as one } from "./index.mjs";
    export async function handler(events, context) {
      const invoke = (event) => one(event, { ...context, awsRequestId: crypto.randomUUID() });
      const ends = await Promise.allSettled([events].flat().map(invoke));
      return ends.flatMap(({ reason }) => reason?.message ?? []);
    }`;
  writeFileSync(path, source);
  return path;
}
