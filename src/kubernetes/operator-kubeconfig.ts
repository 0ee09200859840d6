import { existsSync, readFileSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { type Cluster, KubeConfig, type User } from "@kubernetes/client-node";
import { MINUTE, systemClock } from "../base/clock.ts";
import { InputError, messageOf } from "../base/errors.ts";
import { Memo } from "../base/memo.ts";
import { clip, quote } from "../base/text.ts";
import type { Access } from "./https-transport.ts";

// A person's own kubeconfig, for the command. The function's bundle must not import this file.

export interface KubeContext {
  name: string;
  current: boolean;
  /** The name that its cluster has in AWS, as far as the kubeconfig tells. */
  clusterName: string;
  region?: string;
  /** May run a credential plug-in, with `awsProfile` unless the kubeconfig names a profile of its own. */
  access(awsProfile?: string): Promise<Access>;
}

type Exec = { command?: string; args?: unknown[] | null; env?: Array<{ name: string; value: string }> | null };

function load(file: string): KubeConfig {
  const config = new KubeConfig();
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    throw new InputError(`the kubeconfig ${file} cannot be read (${(error as NodeJS.ErrnoException).code})`);
  }
  // Windows PowerShell's ">" writes UTF-16.
  const text = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
  try {
    config.loadFromString(text.trim() ? text : "{}", { onInvalidEntry: "filter" });
    config.makePathsAbsolute(dirname(resolve(file)));
  } catch (error) {
    // The parser's own message quotes the file, credentials included.
    const line = (error as { mark?: { line?: number } }).mark?.line;
    throw new InputError(`${file} is not a valid kubeconfig${line === undefined ? "" : ` (line ${line + 1})`}`);
  }
  return config;
}

function identify({ name }: Cluster, exec: Exec | undefined): Pick<KubeContext, "clusterName" | "region"> {
  const words = (exec?.args ?? []).map(String).flatMap((arg) => (arg.startsWith("-") ? arg.split(/=(.*)/s, 2) : arg));
  const after = (...flags: string[]) => words.find((_, index) => flags.includes(words[index - 1] ?? ""));
  const signsForAws = /(^|[\\/])aws(-[\w-]+)?(\.exe)?$/.test(exec?.command ?? "");
  const named =
    /^arn:[\w-]+:eks:(?<region>[\w-]+):\d+:cluster\/(?<cluster>.+)$/.exec(name) ??
    /^(?<cluster>[\w-]+)\.(?<region>[\w-]+)\.eksctl\.io$/.exec(name);
  const signedFor = signsForAws ? after("--cluster-name", "--cluster-id", "-i") : undefined;
  return {
    clusterName: named?.groups?.cluster ?? signedFor ?? name,
    region: named?.groups?.region ?? (signsForAws ? after("--region") : undefined),
  };
}

function whyUnusable(cluster: Cluster, user: User): string | undefined {
  if (!/^https:\/\//i.test(cluster.server)) return "needs an https:// server";
  if (cluster.skipTLSVerify) return "sets insecure-skip-tls-verify, but TLS is always verified";
  if (cluster.proxyUrl) return "sets proxy-url, which is not supported";
  return user.impersonateUser ? "impersonates a user, which is not supported" : undefined;
}

async function accessFor(cluster: Cluster, user: User, awsProfile?: string): Promise<Access> {
  const unusable = whyUnusable(cluster, user);
  if (unusable) throw new Error(`the kubeconfig ${unusable}`);
  const exec: Exec | undefined = user.exec;
  const env = [{ name: "AWS_PROFILE", value: awsProfile }, ...(exec?.env ?? [])];
  const config = new KubeConfig();
  config.loadFromClusterAndUser(cluster, exec && awsProfile ? { ...user, exec: { ...exec, env } } : user);

  const signIn = async (): Promise<RequestOptions & { headers: { Authorization?: string } }> => {
    const options = { headers: {} };
    await config.applyToHTTPSOptions(options).catch((error: unknown) => {
      // A JSON error quotes the plug-in's output, which may be a token.
      const why = error instanceof SyntaxError ? "it printed no ExecCredential" : clip(messageOf(error).trim(), 250);
      throw new Error(`the kubeconfig's ${exec ? `plug-in ${quote(exec.command ?? "")}` : "sign-in"} failed: ${why}`);
    });
    return options;
  };
  const sessions = new Memo<Awaited<ReturnType<typeof signIn>>>(systemClock, MINUTE);
  const { ca, cert, key } = await sessions.get("", signIn);
  return {
    ...{ server: cluster.server, serverName: cluster.tlsServerName },
    ...{ ca: ca?.toString(), cert: cert?.toString(), key: key?.toString() },
    token: async () => (await sessions.get("", signIn)).headers.Authorization?.replace(/^Bearer /, "").trim(),
  };
}

/** As kubectl merges them: a listed file may be missing, and the first to define a name wins. */
export function readContexts(explicitFile: string | undefined, listed: string | undefined): KubeContext[] {
  const usual = listed ? listed.split(delimiter) : [join(homedir(), ".kube", "config")];
  const configs = (explicitFile === undefined ? usual.filter((file) => existsSync(file)) : [explicitFile]).map(load);
  const current = configs.find(({ currentContext }) => currentContext)?.currentContext;
  const clusters = configs.flatMap((config) => config.clusters);
  const users = configs.flatMap((config) => config.users);
  return configs
    .flatMap((config) => config.contexts)
    .flatMap((context) => {
      const cluster = clusters.find(({ name }) => name === context.cluster);
      const user = users.find(({ name }) => name === context.user) ?? { name: "anonymous" };
      if (!cluster) return [];
      return {
        name: String(context.name),
        current: context.name === current,
        ...identify({ ...cluster, name: String(cluster.name) }, user.exec),
        access: (awsProfile?: string) => accessFor(cluster, user, awsProfile),
      };
    });
}
