import type { Context } from "aws-lambda";
import { postSlackStyle } from "../src/aws/notify.ts";
import { patiently } from "../src/aws/retry.ts";
import { createSdk } from "../src/aws/sdk.ts";
import { systemClock } from "../src/base/clock.ts";
import { Scope } from "../src/base/scope.ts";
import { readSettings } from "../src/config/settings.ts";
import { invoke } from "../src/invocation.ts";
import { HttpsTransport } from "../src/kubernetes/https-transport.ts";
import type { KnownNodes } from "../src/kubernetes/node-survey.ts";
import { readClusterAccess } from "./cluster-access.ts";

// Kept between invocations, with the cluster's address and token.
const sdk = createSdk();
const transport = new HttpsTransport(() => {
  const api = patiently(sdk.api, new Scope(systemClock), Math.random);
  return readClusterAccess({ ...sdk, api }, readSettings(process.env), systemClock);
});
const knownNodes: KnownNodes = new Map();

let underWay = 0;

export async function handler(payload: unknown, context: Context): Promise<object> {
  underWay++;
  try {
    return await invoke(payload, {
      settings: readSettings(process.env),
      clock: systemClock,
      aws: sdk.api,
      transport,
      knownNodes,
      // Straight to stdout: console would put a prefix before the JSON, and CloudWatch would miss the metrics.
      write: (line) => void process.stdout.write(`${JSON.stringify(line)}\n`),
      postWebhook: postSlackStyle,
      random: Math.random,
      requestId: context.awsRequestId ?? crypto.randomUUID(),
      remainingMs: context.getRemainingTimeInMillis(),
      functionArn: context.invokedFunctionArn,
    });
  } finally {
    // Lambda may freeze the process now, and a connection kept through that is dead afterwards.
    if (--underWay === 0) {
      transport.disconnect();
      sdk.disconnect();
    }
  }
}
