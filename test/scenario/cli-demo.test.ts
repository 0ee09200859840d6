import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { hasExited, scratchDirectory } from "../sandbox/processes.ts";
import { until } from "../sandbox/until.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** As a shell starts `npm start`: in a process group of its own, which is what Ctrl-C is sent to. */
function startDemo(name: string, onTestFinished, env = {}) {
  const temporary = scratchDirectory();
  const child = spawn(process.execPath, ["--import", "tsx", "test/demo/main.ts", name], {
    ...{ cwd: ROOT, detached: true },
    env: { ...process.env, TMPDIR: temporary.path, ...env },
  });
  const demo = { child, output: "", temporary: temporary.path, closed: once(child, "close") };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (text) => {
      demo.output += text;
    });
  }
  onTestFinished(() => void (hasExited(child) || child.kill("SIGKILL")));
  return demo;
}

const processes = () =>
  execFileSync("ps", ["-A", "-o", "pid=,ppid=,pgid=,stat="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , , state]) => !state.startsWith("Z"))
    .map(([pid, parent, group]) => ({ pid: Number(pid), parent: Number(parent), group: Number(group) }));

it.concurrent("npm start leaves no process and no file behind on Ctrl-C", async ({ onTestFinished }) => {
  const demo = startDemo("roll-out", onTestFinished);
  const { pid } = demo.child;
  await until("a node is on its way", () => /launching|draining/.test(demo.output) || hasExited(demo.child));
  expect(hasExited(demo.child), demo.output).toBe(false);
  const groups = new Set(processes().flatMap(({ parent, group }) => (parent === pid ? group : [])));
  // At least the command, the function and a directory's remover.
  expect(groups.size).toBeGreaterThanOrEqual(3);

  process.kill(-pid, "SIGINT");
  await demo.closed;
  await until("its processes are gone", () => !processes().some(({ group }) => groups.has(group)));
  expect(readdirSync(demo.temporary).filter((name) => name.startsWith("node-drainer-"))).toEqual([]);
});

/** With no micromamba on the PATH, a release that is not in the cache cannot be had. */
const withoutPrograms = { KUBERNETES_VERSION: "0.0", PATH: "/nowhere" };

it.concurrent("npm start plays a failing roll-out without the programs", async ({ onTestFinished }) => {
  const demo = startDemo("failing-roll-out", onTestFinished, withoutPrograms);
  expect(await demo.closed, demo.output).toEqual([0, null]);
  expect(demo.output).toMatch(
    /in-memory cluster instead.*soaking.*a canary failed.*rolled back.*Refused.*None of \d+ requests failed/s,
  );
});
