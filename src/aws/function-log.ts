import { CloudWatchLogsClient, FilterLogEventsCommand } from "@aws-sdk/client-cloudwatch-logs";
import { MINUTE } from "../base/clock.ts";
import { InputError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { type Account, clientConfig, inTime, type OperatorCalls, unless } from "./operator.ts";

// Only the command reads the log. The function's bundle must not import this file.

/** CloudWatch Logs takes as few as five searches a second from an account. */
const MAX_ATTEMPTS = 8;
const PAGE_TIMEOUT_MS = 2 * MINUTE;

export interface LogSearch {
  since: number;
  /** Fields of a JSON line, and the text that each must equal. */
  where: Record<string, string>;
}

/** Yields the matching lines of a function's log. A log that outlives its function is found under the usual name. */
export async function* searchLog(
  account: Account,
  calls: OperatorCalls,
  functionName: string,
  { since, where }: LogSearch,
): AsyncGenerator<string> {
  const deployed = await calls.readFunction(functionName).catch(() => undefined);
  const logGroupName = deployed?.logGroup ?? `/aws/lambda/${functionName.replace(/^.*:function:|:.*$/g, "")}`;
  const client = new CloudWatchLogsClient({ ...clientConfig(account), maxAttempts: MAX_ATTEMPTS });
  const terms = Object.entries(where).map(([field, value]) => `$.${field} = ${JSON.stringify(value)}`);
  const search = { logGroupName, startTime: Math.max(0, since), filterPattern: `{ ${terms.join(" && ")} }` };
  let nextToken: string | undefined;
  // A page may be empty and still have a next one.
  do {
    const page = await client
      .send(new FilterLogEventsCommand({ ...search, nextToken }), inTime(PAGE_TIMEOUT_MS))
      .catch(unless("ResourceNotFound", "logs:FilterLogEvents"));
    if (!page) {
      const missing = `there is no log group ${quote(logGroupName)} in ${account.region}`;
      throw new InputError(
        `${missing}. Is that the right cluster and region? If so, name the function with --function.`,
      );
    }
    yield* (page.events ?? []).map(({ message = "" }) => message);
    nextToken = page.nextToken;
  } while (nextToken);
}
