import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";

export const NOTICES = "THIRD-PARTY-NOTICES.txt";

const PACKAGE_DIRECTORY = /^.*node_modules\/(@[^/]+\/)?[^/]+/;

function readPackage(directory) {
  const { name, version, license, author } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
  const files = readdirSync(directory).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
  const text = files.map((file) => readFileSync(join(directory, file), "utf8").trim()).join("\n\n");
  if (!license && !text) throw new Error(`${name} is bundled, but states no licence`);
  const by = author?.name ?? author;
  return { title: `${name} ${version} (${license ?? "see below"})${by ? `, by ${by}` : ""}`, license, text };
}

/** The licences of the packages whose code esbuild put into a bundle. Packages with the same text share one copy. */
export function licenceNotices({ outputs }, root) {
  const used = Object.values(outputs).flatMap(({ inputs }) =>
    Object.keys(inputs).filter((path) => inputs[path].bytesInOutput > 0),
  );
  const directories = new Set(used.flatMap((path) => PACKAGE_DIRECTORY.exec(path)?.[0] ?? []));
  const packages = [...directories].map((directory) => readPackage(resolve(root, directory)));
  const titlesByText = new Map();
  for (const { title, license, text } of packages.sort((a, b) => (a.title < b.title ? -1 : 1))) {
    const terms =
      text || `Published without a licence file. The terms are at https://spdx.org/licenses/${license}.html`;
    titlesByText.set(terms, [...(titlesByText.get(terms) ?? []), title]);
  }
  const sections = [...titlesByText].map(([terms, titles]) => `${titles.join("\n")}\n\n${terms}\n`);
  return ["The bundle beside this file holds code of these packages.\n", ...sections].join(`\n${"=".repeat(80)}\n`);
}
