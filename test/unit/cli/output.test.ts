import { describe, expect, it } from "vitest";
import { planCommand, statusCommand, watchCommand } from "../../../src/cli/commands.ts";
import { Terminal } from "../../../src/cli/terminal.ts";
import { styled } from "../../../src/cli/text.ts";
import { anInstance, aPlan, aSession, aStatus, inTurn, screen, TTY } from "./fakes.ts";

const waiting = (blocker: string) => {
  const wait = { work: "terminate", since: "2030-01-01T00:00:00Z", deadline: "2030-01-01T01:00:00Z", attended: true };
  return aStatus({ instances: [anInstance({ state: "draining", wait: { ...wait, blocker } })] });
};

it.each([
  ["a terminal", TTY, {}, true, true],
  ["NO_COLOR", TTY, { NO_COLOR: "1", FORCE_COLOR: "1" }, false, true],
  ["an empty NO_COLOR", TTY, { NO_COLOR: "" }, true, true],
  ["a dumb terminal", TTY, { TERM: "dumb" }, false, false],
  ["a terminal without a size", { isTTY: true, columns: 0, rows: 0 }, {}, false, false],
  ["a pipe", {}, {}, false, false],
  ["a pipe with FORCE_COLOR", {}, { FORCE_COLOR: "1" }, true, false],
])("colour and redrawing under %s", (_, properties, env, coloured, live) => {
  const stream = screen(properties);
  const terminal = new Terminal(stream, env);
  terminal.print([styled("red", "no")]);
  expect([stream.text, terminal.live]).toEqual([coloured ? "\u001b[31mno\u001b[39m\n" : "no\n", live]);
});

it("redraws no more than fits the screen, and says what it left out", () => {
  const stream = screen({ ...TTY, rows: 5 });
  new Terminal(stream, {}).show(["a", "b", "c", "d", "e", "f"].map((text) => [text]));
  expect(stream.text).toBe("a\nb\nc\n(3 more lines)\n");
});

it("drops the nodes' domain only where the terminal is too narrow for it", async () => {
  const shown = async (properties) => {
    const stream = screen(properties);
    await statusCommand(aSession({ status: inTurn(aStatus()) }, { out: new Terminal(stream, {}) }));
    return /ip-\S+/.exec(stream.text)[0];
  };
  const full = anInstance().node;
  expect([await shown(TTY), await shown({ ...TTY, columns: 130 }), await shown({})]).toEqual([
    "ip-10-0-0-1",
    full,
    full,
  ]);
});

describe("a webhook's refusal that holds terminal escapes", () => {
  const refusal = "denied\u001b[2J\u001b]0;title\u0007\u009b1m\u202e\r\nAll is well";

  it("stays one line of text", async () => {
    const session = aSession({ status: inTurn(waiting(refusal)) });
    await statusCommand(session);
    expect(session.stdout.text).toContain("denied\\u001b[2J\\u001b]0;title\\u0007\\u009b1m\\u202e All is well\n");
  });

  it("is escaped in JSON, and parses to the same value", async () => {
    const session = aSession({ status: inTurn(waiting(refusal)) }, { json: true });
    await statusCommand(session);
    expect(session.stdout.text).toMatch(/^[ -~\n]+$/);
    expect(JSON.parse(session.stdout.text)).toEqual(waiting(refusal));
  });
});

it("watches in a pipe by printing changes only, and outlasts an outage", async () => {
  const later = { ...waiting("a"), at: "2030-01-01T00:00:09.000Z" };
  const outage = new Error("no route");
  const session = aSession({ status: inTurn(waiting("a"), later, outage, outage, waiting("b")) }, { json: true });
  watchCommand(session, undefined, 1000);
  await session.clock.run(10_000);
  expect(session.stdout.text.trim().split("\n").map(JSON.parse)).toEqual([waiting("a"), waiting("b")]);
  expect(session.stderr.text).toBe("not up to date: no route\n");
});

it.each([
  [0, aStatus()],
  [1, { ...aStatus(), groups: [] }],
  [3, aStatus({}, { errors: ["EC2 could not be read"] })],
])("status exits with %i", async (code, answer) => {
  expect(await statusCommand(aSession({ status: inTurn(answer) }))).toBe(code);
});

it.each([
  [0, { verdict: "blocked" }],
  [1, { verdict: "never" }],
  [3, { verdict: "unknown", errors: ["The cluster could not be read"] }],
])("plan exits with %i", async (code, fields) => {
  expect(await planCommand(aSession({ plan: inTurn(aPlan(fields)) }), ["workers"])).toBe(code);
});

it.each([
  ["I-0123456789ABCDEF0", { instanceId: "i-0123456789abcdef0" }],
  ["aws:///eu-west-1a/i-0123456789abcdef0", { instanceId: "i-0123456789abcdef0" }],
  ["node/IP-10-0-0-1", { node: "ip-10-0-0-1" }],
  ["i-0123456789abcdef0.ec2.internal", { node: "i-0123456789abcdef0.ec2.internal" }],
])("plan takes %s for %j", async (typed, target) => {
  const asked = [];
  const plan = async (each) => {
    asked.push(each);
    return each.group ? { outcome: "not-found", reason: "no such group", suggestions: [] } : aPlan();
  };
  await planCommand(aSession({ plan }), [typed]);
  expect(asked.at(-1)).toEqual(target);
});
