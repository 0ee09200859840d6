import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { devNull } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { unzipSync } from "fflate";
import { beforeAll, describe, expect, it } from "vitest";
import { startMemoryPlane } from "../sandbox/memory-plane.ts";
import { deployment } from "../sandbox/workloads.ts";
import { World } from "../scenario/support/world.ts";
import { answerers, createStack } from "./support/cloudformation.ts";
import { root, run, scratchDirectory } from "./support/tools.ts";

const NOTICES = "THIRD-PARTY-NOTICES.txt";
const scratch = scratchDirectory();
const clone = join(scratch, "clone");
// Under `npm test`, npm's own variables point at the checkout. The rest, such as its registry, are the user's.
const env = { npm_config_local_prefix: undefined, INIT_CWD: undefined, GIT_CONFIG_GLOBAL: devNull };
const npm = (cwd: string, ...args: string[]) =>
  run("npm", [...args, "--no-audit", "--no-fund", "--prefer-offline"], { cwd, env });
const json = (...path: string[]) => JSON.parse(readFileSync(join(...path), "utf8"));

/** A repository of what the checkout holds now, committed or not, and with nothing built. */
async function copyCheckout() {
  const files = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  for (const file of files.split("\0").filter((it) => it && existsSync(join(root, it)))) {
    cpSync(join(root, file), join(clone, file));
  }
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "--message", "Copy"]]) {
    await run("git", args, { cwd: clone, env });
  }
}

beforeAll(copyCheckout);

// npm builds and packs a git dependency as `npm pack` would, so this covers both ways to install it.
describe("the package, installed from a git URL", () => {
  const app = join(scratch, "app");
  const installed = join(app, "node_modules/node-drainer");
  const node = (...args: string[]) => run(process.execPath, args, { cwd: app, env: { CDK_OUTDIR: "cdk.out" } });
  let dependencies: string[];

  beforeAll(async () => {
    mkdirSync(app);
    writeFileSync(join(app, "package.json"), "{}");
    await npm(app, "install", `git+${pathToFileURL(clone)}`);
    dependencies = readdirSync(join(app, "node_modules")).filter((name) => !name.startsWith("."));
    for (const peer of ["aws-cdk-lib", "constructs"]) {
      symlinkSync(join(root, "node_modules", peer), join(app, "node_modules", peer));
    }
  }, 600_000);

  it("brings no other package, and no test or source", () => {
    expect(dependencies).toEqual(["node-drainer"]);
    const files = readdirSync(installed, { recursive: true, encoding: "utf8" });
    expect(
      files.filter((file) => /^(src|test|handlers|scripts|node_modules)|test\.|(?<!\.d|example\/app)\.ts$/.test(file)),
    ).toEqual([]);
  });

  it("holds the bundle where the SAM template and the Terraform module look for it", () => {
    const [, codeUri] = /CodeUri: (.+)/.exec(readFileSync(join(installed, "infra/sam/template.yaml"), "utf8"));
    const [, zip] = /\$\{path\.module\}\/(.+\.zip)/.exec(
      readFileSync(join(installed, "infra/terraform/function.tf"), "utf8"),
    );
    const zipped = unzipSync(readFileSync(join(installed, "infra/terraform", zip)));
    expect(readdirSync(join(installed, "infra/sam", codeUri)).sort()).toEqual([NOTICES, "index.mjs"]);
    expect(Object.keys(zipped).sort()).toEqual([NOTICES, "index.mjs"]);
    expect(readFileSync(join(installed, "infra/sam", codeUri, "index.mjs")).equals(zipped["index.mjs"])).toBe(true);
  });

  it.each([
    ["lambda", ["@aws-sdk/client-auto-scaling", "zod"], "commander"],
    ["cli", ["@kubernetes/client-node", "commander"], "aws-cdk-lib"],
    ["cdk", ["yaml", "zod"], "aws-cdk-lib"],
  ])("carries the licences of what dist/%s bundles", (part, bundled, notBundled) => {
    const notices = readFileSync(join(installed, "dist", part, NOTICES), "utf8");
    for (const name of bundled) {
      expect(notices).toContain(`\n${name} `);
      expect(notices).toContain(readFileSync(join(root, "node_modules", name, "LICENSE"), "utf8").trim());
    }
    expect(notices).not.toContain(`\n${notBundled} `);
  });

  it("has a command that runs", async () => {
    expect(await run(join(app, "node_modules/.bin/node-drainer"), ["--help"], { cwd: app })).toMatch(/check.*roll/s);
  });

  it("has types for CommonJS and ES modules, which refuse a wrong prop", async () => {
    const example = readFileSync(join(root, "infra/cdk/example/app.ts"), "utf8");
    const wrong = '// @ts-expect-error\nnew NodeDrainer(stack, "Wrong", { cluster, onDrainTimeout: "delete" });';
    for (const file of ["typed.cts", "typed.mts"]) writeFileSync(join(app, file), example + wrong);
    const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "node16"];
    expect(await node(join(root, "node_modules/typescript/bin/tsc"), ...options, "typed.cts", "typed.mts")).toBe("");
  });

  it("gives require and import the same construct", async () => {
    const compare =
      'import("node-drainer/cdk").then((it) => console.log(it.NodeDrainer === require("node-drainer/cdk").NodeDrainer, it.NodeDrainer.name))';
    expect(await node("--no-experimental-require-module", "--eval", compare)).toMatch(/true.* NodeDrainer/);
  });

  it("synthesises the example app, whose function drains a node", async () => {
    cpSync(join(installed, "infra/cdk/example/app.ts"), join(app, "app.mjs"));
    await node("app.mjs");
    const stack = createStack(json(app, "cdk.out/NodeDrainerExample.template.json"));
    const { Code, Environment } = answerers(stack).drainer.properties;
    const bundle = join(app, "cdk.out", `asset.${Code.S3Key.replace(".zip", "")}`, "index.mjs");

    const cluster = await startMemoryPlane();
    const world = new World({ cluster, bundle, clusterName: "prod", settings: Environment.Variables });
    try {
      await world.start();
      const leaving = await world.nodeRunning(deployment("web", { replicas: 2 }));
      world.aws.scaleIn(leaving.id);
      expect(await world.ending(leaving)).toMatchObject({ result: "CONTINUE", stillRunning: [] });
    } catch (error) {
      throw new Error(`${error.message}\n\n${world.transcript()}`, { cause: error });
    } finally {
      await world.close();
      await cluster.stop();
    }
  });
});
