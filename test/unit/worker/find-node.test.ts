import { expect, it } from "vitest";
import { provenFor } from "../../../src/worker/find-node.ts";

const ID = "i-0123456789abcdef0";
const machine = { id: ID, state: "running", startedAt: 60_000, privateDnsName: "ip-10-0-0-1.ec2.internal" };
const node = { name: machine.privateDnsName, anonymous: true, ready: { status: "True", heartbeatAt: 90_000 } };

it.each([
  ["its private DNS name", {}, {}, ID],
  ["its host name", { name: "ip-10-0-0-1" }, {}, ID],
  ["its id", { name: ID }, {}, ID],
  ["another name", { name: "ip-10-0-0-11" }, {}, undefined],
  ["another provider's id", { anonymous: undefined }, {}, undefined],
  ["a kubelet that is silent", { ready: { status: "Unknown", heartbeatAt: 90_000 } }, {}, undefined],
  ["the status of the address's last holder", { ready: { status: "True", heartbeatAt: 30_000 } }, {}, undefined],
  ["a machine that has given up its address", {}, { state: "shutting-down" }, undefined],
])("a node without providerID and %s", (_, nodeHas, machineHas, owner) => {
  expect(provenFor(ID, { ...machine, ...machineHas }, { ...node, ...nodeHas })?.instanceId).toBe(owner);
});
