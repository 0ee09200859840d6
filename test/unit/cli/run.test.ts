import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { afterAll, afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { stringify } from "yaml";
import { systemClock } from "../../../src/base/clock.ts";
import { chooseContext } from "../../../src/cli/connect.ts";
import { run } from "../../../src/cli/run.ts";
import { readContexts } from "../../../src/kubernetes/operator-kubeconfig.ts";
import { AwsModel } from "../../sandbox/aws/model.ts";
import { startAwsServer } from "../../sandbox/aws/server.ts";
import { kubeconfig } from "../../sandbox/cluster.ts";
import { startMemoryPlane } from "../../sandbox/memory-plane.ts";
import { aStatus, screen } from "./fakes.ts";

const directory = mkdtempSync(join(tmpdir(), "node-drainer-"));
afterAll(() => rmSync(directory, { recursive: true }));
let files = 0;
function saved(content: string | Buffer) {
  const file = join(directory, `config-${files++}`);
  writeFileSync(file, content);
  return file;
}
const config = (name = "prod", user: object = { token: "made-up-token" }) =>
  kubeconfig({ url: "https://127.0.0.1:9", ca: "" }, user, name);

let aws: AwsModel;
beforeEach(async () => {
  aws = new AwsModel({ clock: systemClock });
  const server = await startAwsServer(aws);
  vi.stubEnv("AWS_ENDPOINT_URL", server.url);
  return () => server.close().finally(aws.close);
});
afterEach(() => vi.unstubAllEnvs());

async function command(typed: string, KUBECONFIG = devNull) {
  const [stdout, stderr] = [screen(), screen()];
  const code = await run(typed.split(" "), { stdout, stderr, env: { KUBECONFIG }, onInterrupt() {} });
  return { code, stdout: stdout.text, stderr: stderr.text };
}

async function expectError(running, code: number, words: RegExp) {
  const result = await running;
  expect(result).toEqual({ code, stdout: "", stderr: expect.stringMatching(/^error: .*\n$/) });
  expect(result.stderr).toMatch(words);
  expect(result.stderr).not.toContain("made-up");
}

it.each([
  ["stauts", /Did you mean status\?/],
  ["status --wach", /Did you mean --watch\?/],
  ["plan", /missing required argument/],
  ["roll workers --batch 0", /a percentage from 1% to 100%/],
  ["status --interval 5", /like 5s/],
  ["status --region europe", /like eu-west-1/],
  ["status --function f --context prod", /cannot be used with/],
  ["status --function prod", /no function "prod" in eu-west-1.*node-drainer-CLUSTER/],
  ["status --kubeconfig nowhere", /nowhere cannot be read/],
  ["status", /kubeconfig is missing/],
  ["\u001b[2J", /\\u001b\[2J/],
])("%j is one line of error and exit code 2", (typed, words) => expectError(command(typed), 2, words));

it.each(["--help", "check -h", "status --help", "help plan", "roll --help"])("%s has examples", async (typed) => {
  const stdout = expect.stringMatching(/Examples:\n {2}node-drainer .*Exit codes:/s);
  expect(await command(typed)).toEqual({ code: 0, stdout, stderr: "" });
});

describe("--function", () => {
  it.each([
    [() => Promise.reject(new Error("DRAIN_TIMEOUT is bad")), "", 3, /failed: DRAIN_TIMEOUT is bad/],
    [async () => "Hello from Lambda!", "", 2, /does not answer as node-drainer does/],
    [async () => aStatus(), " --cluster staging", 2, /serves cluster prod, not staging/],
  ])("names what is wrong with the function (%#)", (invoke, more, code, words) => {
    aws.putFunction({ name: "f", invoke });
    return expectError(command(`status --function f${more}`), code, words);
  });

  it("takes the region from an ARN", async () => {
    vi.stubEnv("AWS_REGION", "us-east-1");
    const arn = aws.putFunction({ name: "f", invoke: async () => aStatus() });
    expect(JSON.parse((await command(`status --json --function ${arn}`)).stdout)).toEqual(aStatus());
  });
});

it("does not call a set-up unsound because the operator's AWS session has expired", () => {
  aws.inject({ error: { code: "ExpiredToken", status: 403 } });
  return expectError(command("check", saved(stringify(config()))), 3, /sign in to AWS/);
});

it("refuses a context that leads to another cluster, where every plan would seem clear", async () => {
  const other = await startMemoryPlane();
  aws.addGroup({ name: "workers", tags: { "eks:cluster-name": "prod" } });
  aws.seedInstance("workers");
  const file = saved(stringify(kubeconfig(other, { token: other.operatorToken }, "staging")));
  await expectError(
    command("plan workers --cluster prod", file).finally(other.stop),
    2,
    /does not lead to cluster prod/,
  );
});

describe("the kubeconfig", () => {
  const text = stringify(config());

  it.each([
    ["Windows line ends and a byte-order mark", `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["PowerShell's UTF-16", Buffer.from(`\ufeff${text}`, "utf16le")],
  ])("is read with %s", (_, content) => {
    expect(readContexts(saved(content), undefined)).toMatchObject([{ name: "prod", current: true }]);
  });

  it.each([
    ["status", text.replace("      token", "\ttoken"), /is not a valid kubeconfig \(line \d+\)/],
    ["status", stringify({ ...config(), "current-context": "gone" }), /Choose a --context \(prod\)/],
    ["status --context prd", text, /Did you mean prod\?/],
  ])("has its fault named, and is never quoted (%#)", (typed, content, words) =>
    expectError(command(typed, saved(content)), 2, words),
  );

  it.each([
    ["arn:aws:eks:us-east-2:111122223333:cluster/prod", {}],
    ["prod.us-east-2.eksctl.io", {}],
    ["alias", { exec: { command: "aws", args: ["--region", "us-east-2", "eks", "get-token", "--cluster-name=prod"] } }],
  ])("tells the cluster and region from %s", (name, user) => {
    const contexts = readContexts(saved(stringify(config(name, user))), undefined);
    expect(contexts).toMatchObject([{ clusterName: "prod", region: "us-east-2" }]);
  });

  it("is merged from KUBECONFIG's files, and the named cluster's context beats the current one", () => {
    const listed = [join(directory, "missing"), saved(stringify(config("staging"))), saved(text)].join(delimiter);
    const contexts = readContexts(undefined, listed);
    expect([chooseContext(contexts).name, chooseContext(contexts, undefined, "prod").name]).toEqual([
      "staging",
      "prod",
    ]);
  });

  it("runs a credential plug-in under --profile, and never quotes what it printed", async () => {
    const access = (script: string) => {
      const exec = { command: process.execPath, args: ["-p", script] };
      return readContexts(saved(stringify(config("prod", { exec }))), undefined)[0].access("ops");
    };
    const { token } = await access("JSON.stringify({ status: { token: process.env.AWS_PROFILE } })");
    expect(await token()).toBe("ops");
    await expect(access("'made-up-token'")).rejects.toThrow(/failed: it printed no ExecCredential$/);
  });
});
