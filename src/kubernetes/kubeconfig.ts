import { parseDocument, type YAMLError } from "yaml";
import * as z from "zod/mini";
import { InputError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Access } from "./https-transport.ts";

export type KubeconfigAccess = Omit<Access, "token"> & { token?: string; iamClusterId?: string };

/** Secrets Manager holds no more. */
const MAX_BYTES = 65_536;

const text = z.nullish(z.coerce.string());
const list = <T extends z.ZodMiniType>(item: T) => z.nullish(z.array(item));
const clusterSchema = z.object({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": z.optional(z.unknown()),
  "tls-server-name": text,
  "proxy-url": text,
});
const userSchema = z.object({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  exec: z.nullish(z.object({ command: text, args: list(z.coerce.string()) })),
});
const schema = z.object({
  "current-context": text,
  clusters: z.array(z.object({ name: text, cluster: clusterSchema })),
  users: list(z.object({ name: text, user: z.nullish(userSchema) })),
  contexts: list(z.object({ name: text, context: z.object({ cluster: text, user: text }) })),
});
type Kubeconfig = z.infer<typeof schema>;

// No message may quote the file: it holds credentials.
const unusable = (why: string): InputError => new InputError(`The kubeconfig in KUBECONFIG_SECRET ${why}`);

function decode(saved: string | Uint8Array): string {
  if (typeof saved === "string") return saved;
  // Windows PowerShell's ">" writes UTF-16.
  const encoding = saved[0] === 0xff && saved[1] === 0xfe ? "utf-16le" : saved[0] === 0xfe ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding).decode(saved);
}

/** Takes YAML or JSON, also in base64 or as the one value of a key/value secret. */
function unwrap(saved: string | Uint8Array, layersLeft = 3): unknown {
  const content = decode(saved)
    .replace(/^\uFEFF/, "")
    .replace(/\r\n?/g, "\n")
    // What a copy from a web page makes of spaces.
    .replaceAll("\u00A0", " ");
  if (!content.trim()) throw unusable("is empty");
  if (layersLeft > 0 && /^[A-Za-z\d+/=\s]+$/.test(content))
    return unwrap(Buffer.from(content, "base64"), layersLeft - 1);
  let document: unknown;
  try {
    // Like kubectl, reads the first document and ignores any other.
    const parsed = parseDocument(content, { logLevel: "silent", uniqueKeys: false });
    if (parsed.errors[0]) throw parsed.errors[0];
    document = parsed.toJS();
  } catch (error) {
    const { linePos, code } = error as Partial<YAMLError>;
    const hint = code === "TAB_AS_INDENT" ? ", which is indented with a tab" : "";
    throw unusable(`is not valid YAML or JSON${linePos ? ` (line ${linePos[0].line}${hint})` : ""}`);
  }
  const values = typeof document === "object" && document ? Object.values(document) : [];
  const wrapped = values.length === 1 && typeof values[0] === "string" ? values[0] : undefined;
  return layersLeft > 0 && wrapped ? unwrap(wrapped, layersLeft - 1) : document;
}

/** A context for CLUSTER_NAME beats the current one, which is only where its owner last looked. */
function chooseContext(config: Kubeconfig, clusterName: string): { cluster?: string | null; user?: string | null } {
  const contexts = config.contexts ?? [];
  const names = (name?: string | null): boolean => name === clusterName || !!name?.endsWith(`/${clusterName}`);
  const ours = contexts.filter(({ name, context }) => names(name) || names(context.cluster));
  const candidates = ours.length > 0 ? ours : contexts;
  const current = candidates.find(({ name }) => name === config["current-context"]);
  const chosen = current ?? (candidates.length === 1 ? candidates[0] : undefined);
  if (chosen) return chosen.context;
  if (contexts.length === 0 && config.clusters.length === 1 && config.users?.length === 1) {
    return { cluster: config.clusters[0]?.name, user: config.users[0]?.name };
  }
  throw unusable("does not say which context to use: set current-context");
}

const pem = (data?: string | null): string | undefined =>
  data?.includes("-----BEGIN") ? data : data ? Buffer.from(data, "base64").toString() : undefined;

function iamClusterIdOf(
  { command, args }: { command?: string | null; args?: string[] | null },
  fallback: string,
): string {
  const program = (command ?? "").replace(/^.*[\\/]/, "").replace(/\.exe$/i, "");
  const words = (args ?? []).flatMap((arg) => (arg.startsWith("-") ? arg.split(/=(.*)/s, 2) : [arg]));
  if (program !== "aws-iam-authenticator" && !(program === "aws" && words.includes("get-token"))) {
    throw unusable(
      `runs ${quote(program)}, which a Lambda cannot: use a token, a client certificate or aws-iam-authenticator`,
    );
  }
  if (words.some((word) => ["-r", "--role", "--role-arn"].includes(word))) {
    throw unusable("assumes a role: remove that argument and map the function's own role to the group node-drainer");
  }
  const flag = words.findIndex((word) => ["-i", "--cluster-id", "--cluster-name"].includes(word));
  return (flag >= 0 && words[flag + 1]) || fallback;
}

export function readKubeconfig(saved: string | Uint8Array, clusterName: string): KubeconfigAccess {
  if (saved.length > MAX_BYTES) throw unusable(`is larger than ${MAX_BYTES} bytes`);
  const parsed = schema.safeParse(unwrap(saved));
  if (!parsed.success)
    throw unusable(`is not a kubeconfig: see ${parsed.error.issues[0]?.path.join(".") || "clusters"}`);
  const context = chooseContext(parsed.data, clusterName);
  const cluster = parsed.data.clusters.find(({ name }) => name === context.cluster)?.cluster;
  const user = parsed.data.users?.find(({ name }) => name === context.user)?.user;
  if (!cluster || !user) throw unusable(`lacks the ${cluster ? "user" : "cluster"} that its context names`);

  const server = cluster.server?.trim() ?? "";
  if (!/^https:\/\//i.test(server) || !URL.canParse(server)) throw unusable("needs an https:// server");
  if (/^(true|yes)$/i.test(String(cluster["insecure-skip-tls-verify"]))) {
    throw unusable(
      "sets insecure-skip-tls-verify, but TLS is always verified: give certificate-authority-data instead",
    );
  }
  if (cluster["proxy-url"])
    throw unusable("sets proxy-url, which is not supported: put the function in the cluster's VPC");

  const access: KubeconfigAccess = {
    server,
    serverName: cluster["tls-server-name"] || undefined,
    ca: pem(cluster["certificate-authority-data"]),
    cert: pem(user["client-certificate-data"]),
    key: pem(user["client-key-data"]),
    token: user.token?.trim() || undefined,
  };
  const files: Array<[string, unknown, unknown]> = [
    ["certificate-authority", cluster["certificate-authority"], access.ca],
    ["client-certificate", user["client-certificate"], access.cert],
    ["client-key", user["client-key"], access.key],
    ["tokenFile", user.tokenFile, access.token],
  ];
  const [field] = files.find(([, path, content]) => path && !content) ?? [];
  if (field)
    throw unusable(`points to a file in ${field}: save it with "kubectl config view --raw --flatten --minify"`);
  const secrets = [access.token, user["client-key-data"], cluster["certificate-authority-data"]];
  if (secrets.some((value) => value === "REDACTED" || value === "DATA+OMITTED")) {
    throw unusable('has its secrets left out: save it with "kubectl config view --raw --flatten --minify"');
  }
  if (access.token && /[^\x21-\x7e]/.test(access.token)) throw unusable("has a token with spaces or line breaks in it");
  if (!access.cert !== !access.key) throw unusable("needs both client-certificate-data and client-key-data");
  if (access.token || access.cert) return access;
  if (!user.exec) throw unusable("has no token, client certificate or aws-iam-authenticator for its user");
  return { ...access, iamClusterId: iamClusterIdOf(user.exec, clusterName) };
}
