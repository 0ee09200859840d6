import { createHooks } from "../aws/hooks.ts";
import type { Account, OperatorCalls } from "../aws/operator.ts";
import { patiently } from "../aws/retry.ts";
import { createSdk } from "../aws/sdk.ts";
import { systemClock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { Scope } from "../base/scope.ts";
import { readSettings, type Settings } from "../config/settings.ts";
import { check } from "../inspect/check.ts";
import type { Deployed } from "../inspect/inspection.ts";
import { plan } from "../inspect/plan.ts";
import { status } from "../inspect/status.ts";
import { createInspection } from "../invocation.ts";
import { createCluster } from "../kubernetes/cluster.ts";
import { HttpsTransport } from "../kubernetes/https-transport.ts";
import type { KubeContext } from "../kubernetes/operator-kubeconfig.ts";
import type { Desk, Hands } from "./controls/desk.ts";
import { whoIs } from "./controls/who.ts";
import { assertSameCluster } from "./same-cluster.ts";
import type { Source } from "./session.ts";

interface Place {
  clusterName: string;
  account: Account;
  context?: KubeContext;
  env: NodeJS.ProcessEnv;
}

export const usualFunctionName = (cluster: string): string => `node-drainer-${cluster.replaceAll(".", "-")}`;

/** The settings that a drain would really go by, if the operator may read them. */
async function readDeployed(calls: OperatorCalls, place: Place): Promise<{ settings: Settings; deployed: Deployed }> {
  const { clusterName, account, env } = place;
  const name = usualFunctionName(clusterName);
  const instead = (deployed: Deployed) => ({ settings: readSettings({ ...env, CLUSTER_NAME: clusterName }), deployed });
  const found = await calls.readFunction(name).catch((error: unknown) => messageOf(error));
  if (!found) return instead({ unreadable: `there is no function ${name} in ${account.region}` });
  if (typeof found === "string") return instead({ unreadable: `function ${name} could not be read: ${found}` });
  const { environment, ...deployed } = found;
  let settings: Settings;
  try {
    settings = readSettings(environment);
  } catch (error) {
    return instead({ ...deployed, badSettings: messageOf(error) });
  }
  return settings.clusterName === clusterName
    ? { settings, deployed }
    : instead({ unreadable: `function ${name} serves cluster ${settings.clusterName}` });
}

/** Answers on this machine, with the operator's own AWS profile and kubeconfig. */
export async function operatorSource(
  calls: OperatorCalls,
  place: Place,
): Promise<Source & { deployed: Deployed; desk: Desk }> {
  const { account, context } = place;
  const signIn = () => context?.access(account.profile) ?? Promise.reject(new Error("no kubeconfig context is set"));
  // Before any request's timeout runs, as a plug-in may wait for a browser.
  const [{ settings, deployed }, access] = await Promise.all([
    readDeployed(calls, place),
    signIn().catch(() => undefined),
  ]);
  let unused = access;
  const transport = new HttpsTransport(async () => {
    const first = unused;
    unused = undefined;
    return first ?? signIn();
  });
  const { api } = createSdk(account);

  /** Each answer is read afresh. */
  async function inspect<Answer>(ask: (hands: Hands) => Promise<Answer>): Promise<Answer> {
    const scope = new Scope(systemClock);
    const aws = patiently(api, scope, Math.random);
    try {
      return await ask({
        ...createInspection(aws, transport, { settings, scope, askedBy: "operator", deployed }),
        leases: createCluster(transport, scope).leases,
        complete: createHooks(aws, systemClock).complete,
      });
    } finally {
      scope.close();
    }
  }

  if (context && access) await inspect((inspection) => assertSameCluster(inspection, api, context.name, access));
  return {
    deployed,
    desk: { use: inspect, who: () => whoIs(account), terminate: (instanceId) => calls.terminate(instanceId) },
    check: () => inspect(check),
    status: (group) => inspect((inspection) => status(inspection, group)),
    plan: (target) => inspect((inspection) => plan(inspection, target)),
  };
}
