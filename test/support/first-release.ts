import { execFileSync, spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const COMMIT = "62827a7";
const root = fileURLToPath(new URL("../..", import.meta.url));

/** A shallow clone or a source archive lacks it, and the tests of an upgrade are skipped there. */
export const hasFirstRelease = spawnSync("git", ["cat-file", "-e", `${COMMIT}^{commit}`], { cwd: root }).status === 0;

/** Unpacks it from the history into `directory`, with this checkout's packages. */
export function unpackFirstRelease(directory: string): string {
  const input = execFileSync("git", ["archive", COMMIT], { cwd: root, maxBuffer: 2 ** 28 });
  execFileSync("tar", ["-x", "-C", directory], { input });
  symlinkSync(join(root, "node_modules"), join(directory, "node_modules"));
  return directory;
}
