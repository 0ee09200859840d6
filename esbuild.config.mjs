import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { zipSync } from "fflate";
import { licenceNotices, NOTICES } from "./scripts/licence-notices.mjs";

const root = fileURLToPath(new URL(".", import.meta.url));

/** An `import` of node:http reads all its getters, one of which loads undici. That is a seventh of the time to load. */
const requireHttp = {
  name: "require-http",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:http$/, namespace: "file" }, ({ path }) => ({ path, namespace: "required" }));
    onLoad({ filter: /^/, namespace: "required" }, () => ({ contents: 'module.exports = require("node:http");' }));
  },
};

const selfContained = {
  absWorkingDir: root,
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  // The SDK's ES modules can be tree-shaken; its CommonJS build cannot.
  mainFields: ["module", "main"],
  minify: true,
  keepNames: true,
  logLevel: "warning",
  plugins: [requireHttp],
};
const requireShim =
  'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);';

async function buildWithNotices(options) {
  const { metafile } = await build({ ...selfContained, ...options, metafile: true });
  const directory = options.outdir ?? dirname(options.outfile);
  writeFileSync(resolve(root, directory, NOTICES), licenceNotices(metafile, root));
}

export const buildLambda = (outfile = "dist/lambda/index.mjs") =>
  // Keeping names costs a call each time that a closure is made, and the function logs no stacks.
  buildWithNotices({ entryPoints: ["handlers/index.ts"], outfile, keepNames: false, banner: { js: requireShim } });

export const buildCli = (outfile = "dist/cli/index.mjs") =>
  buildWithNotices({
    entryPoints: ["src/cli/main.ts"],
    // client-node loads Node's own, of which Node.js 22 and later warn at each start.
    alias: { punycode: "punycode/punycode.js" },
    outfile,
    banner: { js: `#!/usr/bin/env node\n${requireShim}` },
  });

export const buildScript = (source, outfile) =>
  build({ ...selfContained, entryPoints: [source], outfile, banner: { js: requireShim } });

/** For Terraform. The same bundle gives the same bytes, so that a rebuild is no change to a plan. */
export function zipLambda(bundle = "dist/lambda/index.mjs", outfile = "dist/lambda.zip") {
  const readableByAll = { os: 3, attrs: 0o100644 << 16 };
  const files = {
    "index.mjs": readFileSync(resolve(root, bundle)),
    [NOTICES]: readFileSync(resolve(root, dirname(bundle), NOTICES)),
  };
  writeFileSync(resolve(root, outfile), zipSync(files, { ...readableByAll, mtime: new Date(2020, 0, 1) }));
}

/** One CommonJS file, as aws-cdk-lib is: `require` and `import` then get the very same class. */
export async function buildConstruct(outdir = "dist/cdk") {
  await buildWithNotices({
    entryPoints: ["infra/cdk/index.ts"],
    outdir,
    format: "cjs",
    minify: false,
    external: ["aws-cdk-lib", "constructs"],
    define: { "import.meta.url": "moduleUrl" },
    banner: { js: '"use strict";const moduleUrl=require("node:url").pathToFileURL(__filename);' },
  });
  writeFileSync(resolve(root, outdir, "package.json"), '{ "type": "commonjs" }\n');
}

function declareConstruct(outdir = "dist/cdk") {
  const scratch = mkdtempSync(join(tmpdir(), "node-drainer-types-"));
  try {
    const tsc = join(root, "node_modules/typescript/bin/tsc");
    execFileSync(process.execPath, [tsc, "-p", "infra/cdk", "--outDir", scratch], { cwd: root, stdio: "inherit" });
    for (const file of ["index.d.ts", "node-drainer.d.ts", "props.d.ts"]) {
      copyFileSync(join(scratch, "infra/cdk", file), resolve(root, outdir, file));
    }
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await buildLambda();
  zipLambda();
  await buildCli();
  await buildConstruct();
  declareConstruct();
}
