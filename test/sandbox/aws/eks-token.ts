import { createHash, createHmac } from "node:crypto";
import { MINUTE } from "../../../src/base/clock.ts";

export interface TokenRules {
  clusterName: string;
  /** The cluster's; it decides the partition. */
  region: string;
  now: number;
  /** By access key: its secrets, and its access entry. */
  identities: Record<string, { secretAccessKey: string; sessionToken?: string; username: string; groups: string[] }>;
}

const PREFIX = "k8s-aws-v1.";
const AMZ_KEYS = ["algorithm", "credential", "date", "expires", "security-token", "signature", "signedheaders"];
const ALLOWED_KEYS = new Set(["action", "version", ...AMZ_KEYS.map((key) => `x-amz-${key}`)]);

function demand(condition, otherwise: string) {
  if (!condition) throw new Error(otherwise);
}

const partitionOf = (region: string) => region.match(/^(cn|us-gov)-/)?.[1] ?? "aws";
const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");
const hmac = (key, text: string) => createHmac("sha256", key).update(text).digest();
const encode = (text: string) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);

/** The region that a signature for this host must be scoped to. */
function stsRegion(host: string, clusterRegion: string): string {
  const [, region = "us-east-1", china] =
    host.match(/^sts(?:\.([a-z]+(?:-[a-z]+)+-\d))?\.amazonaws\.com(\.cn)?$/) ?? demand(false, `${host} is not STS`);
  const partition = partitionOf(region);
  demand(
    partition === partitionOf(clusterRegion) && Boolean(china) === (partition === "cn"),
    `${host} is not in the cluster's partition`,
  );
  return region;
}

function readQuery(url: URL): Map<string, string> {
  const query = new Map();
  for (const [key, value] of url.searchParams) {
    demand(ALLOWED_KEYS.has(key.toLowerCase()), `the query key ${key} is not allowed`);
    demand(!query.has(key.toLowerCase()), `the query key ${key} is repeated`);
    query.set(key.toLowerCase(), value);
  }
  return query;
}

/** Signature Version 4 of the request that EKS would send on to STS. */
function signature(url: URL, date: string, scope: string[], secret: string, clusterName: string): string {
  const query = [...url.searchParams]
    .filter(([key]) => key.toLowerCase() !== "x-amz-signature")
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map((pair) => pair.map(encode).join("="));
  const headers = `host:${url.host}\nx-k8s-aws-id:${clusterName}\n`;
  const request = ["GET", "/", query.join("&"), headers, "host;x-k8s-aws-id", sha256("")].join("\n");
  const key = scope.reduce(hmac, `AWS4${secret}`);
  return hmac(key, ["AWS4-HMAC-SHA256", date, scope.join("/"), sha256(request)].join("\n")).toString("hex");
}

/** Does what EKS and STS together do with a token. Returns the access key, or throws the reason for refusing. */
export function verifyEksToken(token: string, { clusterName, region, now, identities }: TokenRules): string {
  demand(token.length <= 4096, "the token is too long");
  demand(token.startsWith(PREFIX), "the token lacks its prefix");
  demand(/^[\w-]+$/.test(token.slice(PREFIX.length)), "the token is not unpadded base64url");
  const url = new URL(Buffer.from(token.slice(PREFIX.length), "base64url").toString());
  demand(url.protocol === "https:" && url.pathname === "/", "the URL must be https, with the path /");
  const signingRegion = stsRegion(url.host, region);

  const query = readQuery(url);
  demand(
    query.get("action") === "GetCallerIdentity" && query.get("version") === "2011-06-15",
    "the action is not GetCallerIdentity",
  );
  demand(query.get("x-amz-algorithm") === "AWS4-HMAC-SHA256", "the algorithm is unknown");
  demand(query.get("x-amz-signedheaders") === "host;x-k8s-aws-id", "the cluster name is not signed");
  const expires = query.get("x-amz-expires") ?? "";
  demand(/^\d+$/.test(expires) && Number(expires) <= 900, "X-Amz-Expires must be 0 to 900");

  const date = query.get("x-amz-date") ?? "";
  const signedAt = Date.parse(date.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/, "$1-$2-$3T$4:$5:$6Z"));
  demand(now <= signedAt + 15 * MINUTE, "the token has expired");
  demand(now >= signedAt - 15 * MINUTE, "the token is not yet valid");

  const [accessKey, ...scope] = (query.get("x-amz-credential") ?? "").split("/");
  demand(
    scope.join("/") === `${date.slice(0, 8)}/${signingRegion}/sts/aws4_request`,
    "the credential has the wrong scope",
  );
  demand(Object.hasOwn(identities, accessKey), "the access key is unknown");
  const { secretAccessKey, sessionToken } = identities[accessKey];
  demand(query.get("x-amz-security-token") === sessionToken, "the security token is wrong");
  demand(
    query.get("x-amz-signature") === signature(url, date, scope, secretAccessKey, clusterName),
    "the signature does not match",
  );
  return accessKey;
}

/** Answers a TokenReview, as the API server's token webhook. */
export function reviewToken(review, rules: TokenRules) {
  const answer = { apiVersion: review.apiVersion ?? "authentication.k8s.io/v1", kind: "TokenReview" };
  try {
    const accessKey = verifyEksToken(review.spec.token, rules);
    const { username, groups } = rules.identities[accessKey];
    return { ...answer, status: { authenticated: true, user: { username, uid: accessKey, groups } } };
  } catch (error) {
    return { ...answer, status: { authenticated: false, error: error.message } };
  }
}
