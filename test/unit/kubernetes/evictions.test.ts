import { describe, expect, it } from "vitest";
import { outcomeOf } from "../../../src/kubernetes/evictions.ts";
import { packNotes } from "../../../src/policy/event-notes.ts";

const status = (message: string, reason?: string) => ({
  message,
  details: { causes: reason ? [{ reason, message }] : [] },
});

describe("an answer of the Eviction API", () => {
  it.each([
    ["201", 201, status(""), undefined, { kind: "accepted" }],
    ["404", 404, status("not found"), undefined, { kind: "unclear" }],
    ["409", 409, status("Precondition failed"), undefined, { kind: "unclear" }],
    ["an empty budget", 429, status("needs 2", "DisruptionBudget"), undefined, { kind: "budget", retrySoon: false }],
    ["a lagging budget", 429, status("processing", "DisruptionBudget"), 10, { kind: "budget", retrySoon: true }],
    ["overload", 429, "Too many requests", 4, { kind: "unclear" }],
    ["a webhook's 429", 429, status("webhook denied"), undefined, { kind: "refused", message: "webhook denied" }],
    [
      "a closing namespace",
      403,
      status("x", "NamespaceTerminating"),
      undefined,
      { message: expect.stringContaining("namespace"), goesAnyway: true },
    ],
    [
      "a negative allowance",
      403,
      status('poddisruptionbudget.policy "web" is forbidden'),
      undefined,
      { kind: "budget" },
    ],
    ["RBAC", 403, status("cannot create resource"), undefined, { kind: "refused" }],
    ["two budgets", 500, status("This pod has more than one PodDisruptionBudget"), undefined, { kind: "refused" }],
    ["a gateway's 503", 503, "<html>", undefined, { kind: "unclear" }],
    ["400", 400, status("name in URL does not match"), undefined, { kind: "refused" }],
  ])("%s is sorted by what to do next", (_, code, body, retryAfterSeconds, expected) => {
    expect(outcomeOf({ status: code, body, retryAfterSeconds })).toMatchObject(expected);
  });
});

describe("a list too long for one Event", () => {
  it("is spread over several, with nothing left out", () => {
    const pods = Array.from({ length: 110 }, (_, at) => `pod shop/wéb-${at} is held by budget shop/web`);
    const notes = packNotes("ABANDON", pods);
    expect(Math.max(...notes.map((note) => Buffer.byteLength(note)))).toBeLessThanOrEqual(1000);
    expect(notes.flatMap((note) => note.replace("ABANDON: ", "").split("; "))).toEqual(pods);
  });
});
