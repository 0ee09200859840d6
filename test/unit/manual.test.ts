import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { blockerText } from "../../src/cli/views/status.ts";
import { POLICY_NAMES } from "../../src/config/group-policy.ts";
import { readSettings } from "../../src/config/settings.ts";
import { BLOCKER_KINDS, describeBlocker } from "../../src/model/blocker.ts";

const root = new URL("../../", import.meta.url);
const read = (path: string, from = root) => readFileSync(new URL(path, from), "utf8");
const PAGES = [
  "README.md",
  ...readdirSync(new URL("docs", root)).flatMap((name) => (/\.md$/.test(name) ? `docs/${name}` : [])),
];
const withoutBlocks = (page: string) => page.replace(/```.*?```/gs, "");

/** The cells of each table row whose first cell is code. */
const rowsOf = (page: string) => [...page.matchAll(/^\| (`.*) \|$/gm)].map(([, row]) => row.split(" | "));

describe("the runbook", () => {
  const firstCells = rowsOf(read("docs/runbook.md")).map(([first]) => first);
  const hasRow = (words: string) => expect(firstCells).toContainEqual(expect.stringContaining(`\`${words}\``));
  const placeholders = { subject: "NAME", by: "PERSON", setting: "SETTING", limit: "N", healthy: "N", needed: "N" };

  // An error is passed on in its own words.
  it.each(BLOCKER_KINDS.filter((kind) => kind !== "error"))("has a row for the wait %s", (kind) => {
    const detail = kind === "work" ? "is left to finish (REASON)" : "REASON";
    hasRow(describeBlocker({ kind, detail, ...placeholders }));
  });

  it.each([true, false, null])("has a row for a wait with no reason, where attended is %s", (attended) => {
    hasRow(blockerText({ blocker: null, attended }).replace(", or another party's hook", ""));
  });

  it("has a row for each alarm", () => {
    const alarms = [...read("infra/cdk/monitoring.ts").matchAll(/^ {2}"?([\w-]+)"?: \{\n +alarmDescription/gm)];
    expect(alarms.length).toBeGreaterThan(0);
    for (const [, name] of alarms) hasRow(name);
  });
});

describe("the settings page", () => {
  const rows = rowsOf(read("docs/settings.md")).map((cells) => cells.map((cell) => cell.replace(/^`|`$/g, "")));
  const withSetting = (name: string, value: string) => readSettings({ CLUSTER_NAME: "prod", [name]: value });

  it("lists exactly the settings that the function reads", () => {
    const asked = new Set();
    readSettings(new Proxy({ CLUSTER_NAME: "prod" }, { get: (env, name) => asked.add(name) && env[name] }));
    expect(rows.map(([name]) => name).sort()).toEqual([...asked].sort());
  });

  it.each(rows.slice(1))("gives the default of %s", (name, value) => {
    const field = name.toLowerCase().replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    const expected = ["none", "off", "no limit"].includes(value) ? undefined : withSetting(name, value)[field];
    expect(withSetting(name, "")[field]).toEqual(expected);
  });

  it.each(
    rows.flatMap(
      ([name, , meaning]) =>
        /at most `(\w+)`/i
          .exec(meaning)
          ?.slice(1)
          .map((most) => [name, most]) ?? [],
    ),
  )("gives the limit of %s", (name, most) => {
    withSetting(name, most);
    expect(() => withSetting(name, `${most}1s`)).toThrow(name);
  });

  it("has its match for each tag on the page about groups", () => {
    const tags = rowsOf(read("docs/groups.md")).flatMap(([first]) => /^`node-drainer:(.*)`$/.exec(first)?.[1] ?? []);
    expect(tags.sort()).toEqual([...POLICY_NAMES].sort());
  });
});

it.each(PAGES)("every link in %s leads to a file, and to a heading that it has", (path) => {
  const page = new URL(path, root);
  const anchorOf = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const isBroken = (link: string) => {
    const [file, anchor] = link.split("#");
    const headings = withoutBlocks(read(file || page.href, page)).matchAll(/^#+ (.*)$/gm);
    return anchor && ![...headings].some(([, heading]) => anchorOf(heading) === anchor);
  };
  const links = [...withoutBlocks(read(path)).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => link);
  expect(links.filter(isBroken)).toEqual([]);
});
