import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, it, onTestFinished } from "vitest";

const root = fileURLToPath(new URL("../../", import.meta.url));
const read = (file: string) => readFileSync(join(root, file), "utf8");

/** The table in the docs, below the wiring. */
const ROWS = [...read("docs/architecture.md").matchAll(/^\| ((?:`\w+\/`(?:, )?)+) \|/gm)].map(([, row]) =>
  row.match(/\w+/g),
);
const FOLDERS = ROWS.flat();
const rowOf = (folder: string) => ROWS.findIndex((row) => row.includes(folder));

/** The files, of those given with their text, that the project's linter refuses. */
function refused(files: Record<string, string>) {
  const cwd = mkdtempSync(join(tmpdir(), "node-drainer-lint-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  copyFileSync(join(root, "biome.json"), join(cwd, "biome.json"));
  for (const [file, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), text);
  }
  const flags = ["--vcs-enabled=false", "--reporter=github", "--max-diagnostics=none"];
  const { stdout } = spawnSync(join(root, "node_modules/.bin/biome"), ["lint", ...flags], { cwd, encoding: "utf8" });
  return [...new Set([...stdout.matchAll(/noRestricted\w+,file=.*?(src\/[^,]+)/g)].map(([, file]) => file))].sort();
}

describe("the linter", () => {
  it("knows every folder of the source", () => {
    const folders = readdirSync(join(root, "src")).filter((name) => !name.endsWith(".ts"));
    expect([...FOLDERS, "cli"].sort()).toEqual(folders.sort());
  });

  it("lets a folder import only from the rows below its own, and only the wiring import an adapter", () => {
    const pairs = FOLDERS.flatMap((from) => [...FOLDERS, "cli"].filter((to) => to !== from).map((to) => [from, to]));
    const files = pairs.flatMap(([from, to]) => [
      [`src/${from}/${to}.ts`, `export { it } from "../${to}/it.ts";`, from, to],
      [`src/${from}/deep/${to}.ts`, `export { it } from "../../${to}/deep/it.ts";`, from, to],
    ]);
    const wrong = files.filter(([, , from, to]) => rowOf(to) <= rowOf(from) || ["aws", "kubernetes"].includes(to));
    expect(refused(Object.fromEntries(files))).toEqual(wrong.map(([file]) => file).sort());
  });

  it.each([
    'export { readFile } from "node:fs/promises";',
    'export type { Cluster } from "../model/cluster.ts";',
    'import { sleep } from "../base/clock.ts"; export const pause = sleep;',
    "export const now = Date.now();",
    'export const answer = fetch("/");',
  ])("keeps I/O out of policy/: %s", (text) => {
    expect(refused({ "src/policy/impure.ts": text })).toEqual(["src/policy/impure.ts"]);
  });
});

it("every declared package is used", () => {
  const files = execFileSync("git", ["ls-files", "*.ts", "*.mjs", "tsconfig.json"], { cwd: root, encoding: "utf8" });
  const code = files.trim().split("\n").map(read).join();
  const commands = { "@biomejs/biome": "biome", tsx: "tsx", typescript: "tsc" };
  const { devDependencies, scripts } = JSON.parse(read("package.json"));
  const isUsed = (name: string) =>
    name in commands
      ? Object.values(scripts).join().includes(commands[name])
      : new RegExp(`"${name.replace("@types/", "")}["/]`).test(code);
  expect(Object.keys(devDependencies).filter((name) => !isUsed(name))).toEqual([]);
});
