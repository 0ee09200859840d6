import { searchLog } from "../aws/function-log.ts";
import { GroupSetups } from "../aws/group-setups.ts";
import { configuredRegion, OperatorCalls } from "../aws/operator.ts";
import { hookRemover } from "../aws/operator-account.ts";
import { InputError } from "../base/errors.ts";
import { likelyMeant } from "../base/spelling.ts";
import { firstFew, quote } from "../base/text.ts";
import { readSettings } from "../config/settings.ts";
import { type KubeContext, readContexts } from "../kubernetes/operator-kubeconfig.ts";
import { unknownName } from "./exit.ts";
import { functionSource } from "./function-source.ts";
import { assertProfileExists, describeIdentity } from "./identity.ts";
import { operatorSource, usualFunctionName } from "./operator-source.ts";
import type { Session } from "./session.ts";

export interface Whereabouts {
  function?: string;
  cluster?: string;
  profile?: string;
  region?: string;
  kubeconfig?: string;
  context?: string;
}

type Connection = Pick<Session, "source" | "startRefresh" | "identity" | "hooks" | "setups" | "desk" | "searchLog"> & {
  settingsGuessed?: string;
};

/** A context that is for the named cluster beats the current one, which is only where its owner last looked. */
export function chooseContext(contexts: KubeContext[], name?: string, cluster?: string): KubeContext | undefined {
  if (name === undefined) {
    const matching = contexts.filter(({ clusterName }) => clusterName === cluster);
    return matching.find(({ current }) => current) ?? matching[0] ?? contexts.find(({ current }) => current);
  }
  const named = contexts.find((context) => context.name === name);
  if (named) return named;
  const names = contexts.map((context) => context.name);
  throw unknownName({ reason: `the kubeconfig has no context ${quote(name)}`, suggestions: likelyMeant(name, names) });
}

function validClusterName(name: string | undefined, contexts: KubeContext[]): string {
  const otherwise = "or ask the function with --function.";
  if (name === undefined && contexts.length === 0) {
    throw new InputError(
      `the kubeconfig is missing, or has no context whose cluster it defines. Give another with --kubeconfig, ${otherwise}`,
    );
  }
  if (name === undefined) {
    const names = firstFew(
      contexts.map((context) => context.name),
      5,
    );
    throw new InputError(
      `the kubeconfig's current context is unset or undefined. Choose a --context (${names}), ${otherwise}`,
    );
  }
  try {
    return readSettings({ CLUSTER_NAME: name }).clusterName;
  } catch {
    throw new InputError(`${quote(name)} is not a cluster's name. Give it with --cluster, ${otherwise}`);
  }
}

/** Takes the ARN of a cluster for its name and region, as kubectl shows it. */
function namedCluster(typed: string | undefined): { name?: string; region?: string } {
  return /^arn:[\w-]+:eks:(?<region>[\w-]+):\d+:cluster\/(?<name>.+)$/.exec(typed ?? "")?.groups ?? { name: typed };
}

export async function connect(where: Whereabouts, env: NodeJS.ProcessEnv): Promise<Connection> {
  const { profile } = where;
  await assertProfileExists(profile, env);
  const cluster = namedCluster(where.cluster ?? (where.function ? undefined : env.CLUSTER_NAME?.trim() || undefined));
  const contexts = where.function ? [] : readContexts(where.kubeconfig, env.KUBECONFIG);
  const context = chooseContext(contexts, where.context, cluster.name);
  const clusterName = where.function ? "" : validClusterName(cluster.name ?? context?.clusterName, contexts);

  const functionRegion = /^arn:[\w-]+:lambda:([\w-]+):/.exec(where.function ?? "")?.[1];
  const contextRegion = context?.clusterName === clusterName ? context.region : undefined;
  const region =
    where.region ??
    functionRegion ??
    cluster.region ??
    contextRegion ??
    (await configuredRegion(profile)) ??
    (env.AWS_DEFAULT_REGION || undefined);
  if (!region) throw new InputError("no AWS region is set. Give it with --region, or use a --profile that has one.");

  const account = { region, profile };
  const calls = new OperatorCalls(account);
  const own = {
    startRefresh: calls.startRefresh.bind(calls),
    setups: new GroupSetups(account),
    hooks: hookRemover(account),
    identity: () => describeIdentity(account, env),
    searchLog: searchLog.bind(null, account, calls, where.function ?? usualFunctionName(clusterName)),
  };
  if (where.function) return { ...own, source: functionSource(calls, where.function, region, cluster.name) };
  const source = await operatorSource(calls, { clusterName, account, context, env });
  return {
    ...own,
    source,
    desk: source.desk,
    settingsGuessed: source.deployed.unreadable ?? source.deployed.badSettings,
  };
}
