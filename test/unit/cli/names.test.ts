import { expect, it } from "vitest";
import { planFor, statusFor } from "../../../src/cli/names.ts";
import { plan } from "../../../src/inspect/plan.ts";
import { status } from "../../../src/inspect/status.ts";
import { soundAccount } from "../inspect/account.ts";

async function aSource() {
  const { ask, aws, machine } = await soundAccount();
  const source = {
    status: (group) => ask((inspection) => status(inspection, group)),
    plan: (target) => ask((inspection) => plan(inspection, target)),
  };
  return { source, machine, arn: aws.account.groups.get("workers").arn };
}

it("names the group to someone who gave its node, instance or ARN instead", async () => {
  const { source, machine, arn } = await aSource();
  for (const typed of [machine.id, machine.providerId, machine.privateDnsName, machine.privateIp, arn, "wokers"]) {
    await expect(statusFor(source, typed)).rejects.toThrow(/Did you mean workers\?$/);
  }
  await expect(planFor(source, [arn])).rejects.toThrow(/Did you mean workers\?$/);
  await expect(statusFor(source, "workers,batch")).rejects.toThrow("with spaces between them");
});

it("plans for the node that is named after an address, and suggests no neighbour for another", async () => {
  const { source, machine } = await aSource();
  expect((await planFor(source, [machine.privateIp])).nodes).toMatchObject([{ instanceId: machine.id }]);
  await expect(planFor(source, ["10.0.0.19"])).rejects.toThrow(/^no node is named after 10.0.0.19.*addresses\.$/);
});
