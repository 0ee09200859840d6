import { STS } from "@aws-sdk/client-sts";
import { SignatureV4 } from "@smithy/signature-v4";
import { describe, expect, it } from "vitest";
import { MINUTE } from "../../../src/base/clock.ts";
import { reviewToken } from "../../sandbox/aws/eks-token.ts";

const now = Date.parse("2030-01-01T00:00:00Z");
const credentials = { accessKeyId: "ASIAMADEUP", secretAccessKey: "made-up", sessionToken: "a/b+c=" };
const identities = { ASIAMADEUP: { ...credentials, username: "drainer", groups: ["node-drainer"] } };
const { sha256 } = new STS().config;

async function review({ cluster = "a", region = "eu-west-1", host, ageMs = 0, expiresIn = 60, query, secret } = {}) {
  const hostname = host ?? `sts.${region}.amazonaws.com`;
  const signer = new SignatureV4({ service: "sts", region, sha256, credentials: { ...credentials, ...secret } });
  const signed = await signer.presign(
    {
      method: "GET",
      path: "/",
      query: { Action: "GetCallerIdentity", Version: "2011-06-15", ...query },
      headers: { host: hostname, "x-k8s-aws-id": cluster },
    },
    { expiresIn, signingDate: new Date(now - ageMs) },
  );
  const token = `k8s-aws-v1.${Buffer.from(`https://${hostname}/?${new URLSearchParams(signed.query)}`).toString("base64url")}`;
  return reviewToken({ spec: { token } }, { clusterName: "a", region: "eu-west-1", now, identities }).status;
}

describe("the sandbox's check of EKS tokens", () => {
  it.each([{}, { ageMs: 14 * MINUTE }, { region: "us-east-1", host: "sts.amazonaws.com" }])(
    "accepts %j",
    async (token) => {
      expect(await review(token)).toMatchObject({ authenticated: true, user: { groups: ["node-drainer"] } });
    },
  );

  it.each([
    [{ cluster: "b" }, "signature does not match"],
    [{ secret: { secretAccessKey: "other" } }, "signature does not match"],
    [{ secret: { sessionToken: undefined } }, "security token"],
    [{ ageMs: 16 * MINUTE }, "expired"],
    [{ expiresIn: 901 }, "0 to 900"],
    [{ query: { "X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD" } }, "not allowed"],
    [{ host: "sts.example.com" }, "not STS"],
    [{ region: "us-gov-west-1" }, "partition"],
    [{ host: "sts.eu-west-2.amazonaws.com" }, "wrong scope"],
  ])("refuses %j", async (token, reason) => {
    expect(await review(token)).toEqual({ authenticated: false, error: expect.stringContaining(reason) });
  });
});
