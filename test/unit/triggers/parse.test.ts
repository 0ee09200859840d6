import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { MAX_RECORDS, parseRequests } from "../../../src/triggers/parse.ts";

const samples = new URL("samples/", import.meta.url);
const sample = (name: string) => JSON.parse(readFileSync(new URL(`${name}.json`, samples), "utf8"));
const withDetail = (name: string, detail: object) => ({
  ...sample(name),
  detail: { ...sample(name).detail, ...detail },
});
const ID = "i-0123456789abcdef0";

const EXPECTED: Array<[RegExp, object]> = [
  [/test-notification|hello-world|launch-successful|state-change/, { kind: "unknown" }],
  [/^terminate-successful/, { kind: "instance-off", instanceId: ID }],
  [/^launch/, { kind: "hook", on: "launch", group: "workers", hook: "node-drainer-launch", instanceId: ID }],
  [
    /^terminate|^replace|wrapped|^direct/,
    { kind: "hook", on: "terminate", hook: "node-drainer-terminate", instanceId: ID },
  ],
  [/^instance-refresh/, { kind: "refresh", group: "workers" }],
  [/^health/, { kind: "health", instanceIds: expect.arrayContaining([ID]) }],
  [/^spot/, { kind: "spot-warning", instanceId: ID, time: Date.parse("2026-03-02T10:15:00Z") }],
  [/^reservation/, { kind: "spot-warning", instanceId: ID, reservation: true }],
  [/^rebalance/, { kind: "rebalance", instanceId: ID }],
  [/^scheduled/, { kind: "sweep" }],
];

describe("an event", () => {
  it.each(readdirSync(samples).map((file) => file.replace(".json", "")))("like %s is understood", (name) => {
    expect(parseRequests(sample(name))).toMatchObject([EXPECTED.find(([pattern]) => pattern.test(name))[1]]);
  });

  it("is found inside an SNS envelope inside an SQS record", () => {
    const body = JSON.stringify({ Type: "Notification", Message: JSON.stringify(sample("terminate")) });
    expect(parseRequests({ Records: [{ body }] })).toEqual(parseRequests(sample("terminate")));
  });

  it.each([[{}], [null], ["sweep"], [[]]])("that is just %j asks for nothing", (payload) => {
    expect(parseRequests(payload)).toMatchObject([{ kind: "unknown" }]);
  });

  it("from the console may be typed loosely", () => {
    expect(parseRequests({ action: " Plan ", instanceId: ` ${ID.toUpperCase()}\n` })).toEqual([
      { kind: "plan", instanceId: ID },
    ]);
  });

  it.each([
    ["detail.EC2InstanceId", withDetail("terminate", { EC2InstanceId: "i-1,x=y" })],
    ["detail.AutoScalingGroupName", withDetail("terminate", { AutoScalingGroupName: undefined })],
    [
      "detail.LifecycleTransition",
      withDetail("terminate", { LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING" }),
    ],
    ["detail", { ...sample("terminate"), detail: "text" }],
    ["time", { ...sample("spot-interruption"), time: "2026-13-45T10:15:00Z" }],
    ["Records.0.body", { Records: [{ body: "{" }] }],
    ["Records", { Records: Array(MAX_RECORDS + 1).fill({ body: "{}" }) }],
    ["action", { action: "drain" }],
  ])("with a bad %s is refused by that name", (field, payload) => {
    expect(() => parseRequests(payload)).toThrow(`Malformed event: ${field} must be`);
  });

  it.each([
    [
      "an ARN for an instance id",
      {
        body: JSON.stringify(
          withDetail("spot-interruption", { "instance-id": `arn:aws:ec2:eu-west-1:1:instance/${ID}` }),
        ),
      },
    ],
    ["a body that is no JSON", { body: "{" }],
    ["a record that is no object", null],
  ])("in a batch fails alone for %s", (_, bad) => {
    const good = sample("spot-interruption");
    expect(parseRequests({ Records: [bad, { body: JSON.stringify(good) }] })).toEqual([
      { kind: "malformed", error: expect.objectContaining({ message: expect.stringMatching(/^Record 0: Malformed/) }) },
      ...parseRequests(good),
    ]);
  });

  it.each([
    [{ action: "status", gruop: "web" }, /"gruop" is ignored: status takes only action, group/],
    [{ action: "plan", node: "a", dryRun: true }, /"dryRun" is ignored/],
    [{ action: "sweep", Group: "web" }, /"Group" is ignored/],
  ])("%j is answered, with a warning that names the key", (payload, warning) => {
    expect(parseRequests(payload)).toMatchObject([
      { kind: payload.action, warnings: [expect.stringMatching(warning)] },
    ]);
  });

  it("that lacks its target by a slip of the hand is refused, naming the key", () => {
    expect(() => parseRequests({ action: "plan", instanceID: ID })).toThrow(/"instanceID" is ignored/);
  });

  it("with a bad token does not quote it", () => {
    expect(() => parseRequests(withDetail("terminate", { LifecycleActionToken: "hush hush" }))).toThrow(
      /Token(?!.*hush)/,
    );
  });
});
