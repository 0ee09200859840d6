import type { OperatorCalls } from "../aws/operator.ts";
import { InputError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { unpack } from "../inspect/packed.ts";
import type { Source } from "./session.ts";

/** Asks the deployed function, through the same actions as the Lambda console. */
export function functionSource(calls: OperatorCalls, name: string, region: string, cluster?: string): Source {
  async function ask<Answer>(action: string, outcome: string, fields: object = {}): Promise<Answer> {
    const invoked = await calls.invoke(name, { action, ...fields });
    if (!invoked) {
      const hint = /^(node-drainer-|arn:)/.test(name) ? "" : ". The templates name it node-drainer-CLUSTER.";
      throw new InputError(`there is no function ${quote(name)} in ${region}${hint}`);
    }
    if ("failure" in invoked) throw new Error(`function ${name} failed: ${invoked.failure}`);
    const answer = (invoked.answer ?? {}) as { outcome?: string; cluster?: string };
    if (answer.outcome === "handed-over") throw new Error(`function ${name} ran out of time`);
    if (answer.outcome !== outcome && answer.outcome !== "not-found") {
      throw new InputError(`function ${quote(name)} does not answer as node-drainer does`);
    }
    if (cluster && answer.cluster && answer.cluster !== cluster) {
      throw new InputError(`function ${quote(name)} serves cluster ${answer.cluster}, not ${cluster}`);
    }
    return unpack(answer) as Answer;
  }
  return {
    check: () => ask("check", "checked"),
    status: (group) => ask("status", "status", { group }),
    plan: (target) => ask("plan", "planned", { ...target, packed: true }),
  };
}
