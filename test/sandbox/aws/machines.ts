import { HOUR } from "../../../src/base/clock.ts";
import { type Account, DEFAULT_VPC } from "./account.ts";
import type { Machine } from "./types.ts";

export const USUAL_TYPE = "m7g.large";

export function createMachine(account: Account, spec): Machine {
  const order = account.next();
  const id = spec.id ?? `i-0a${order.toString(16).padStart(15, "0")}`;
  if (account.machines.has(id)) throw new Error(`There is already an instance ${id}`);
  const count = account.machines.size;
  const zone = `${account.region}${"abc"[count % 3]}`;
  const privateIp =
    spec.privateIp ?? `10.${Math.floor(count / 50_000)}.${Math.floor(count / 200) % 250}.${10 + (count % 200)}`;
  const domain = account.region === "us-east-1" ? "ec2.internal" : `${account.region}.compute.internal`;
  const launchTime = account.clock.now() - (spec.ageMs ?? 0);
  const machine: Machine = {
    id,
    order,
    group: spec.group,
    zone,
    vpcId: spec.vpcId ?? DEFAULT_VPC,
    privateIp,
    privateDnsName: `ip-${privateIp.replaceAll(".", "-")}.${domain}`,
    providerId: `aws:///${zone}/${id}`,
    instanceType: spec.instanceType ?? USUAL_TYPE,
    state: "pending",
    launchTime,
    rootVolumeAttachedAt: launchTime,
    targetState: spec.targetState ?? "InService",
    spot: spec.spot ?? false,
    reclaimable: spec.reclaimable,
    hibernated: false,
    templateVersion: spec.templateVersion ?? 1,
    imageOverride: spec.imageOverride,
    tags: spec.tags ?? {},
    scheduledEvents: [],
    knownFrom: launchTime + account.quirks.ec2LagMs,
    knownUntil: Number.POSITIVE_INFINITY,
  };
  account.machines.set(id, machine);
  return machine;
}

export const isGone = ({ state }: Machine) => state === "shutting-down" || state === "terminated";

export function isKnown(account: Account, machine: Machine) {
  const now = account.clock.now();
  return machine.knownFrom <= now && now < machine.knownUntil;
}

function enter(account: Account, machine: Machine, state: Machine["state"]) {
  machine.state = state;
  const resources = [account.arn("ec2", `instance/${machine.id}`)];
  account.emit("aws.ec2", "EC2 Instance State-change Notification", resources, { "instance-id": machine.id, state });
}

function step(account: Account, machine: Machine, ms: number, next: () => void) {
  machine.cancelStep?.();
  machine.cancelStep = account.after(ms, next);
}

export function powerOn(account: Account, machine: Machine) {
  if (isGone(machine)) return;
  if (machine.state === "running") return account.tell("machine", { kind: "promote", machine });
  machine.launchTime = account.clock.now();
  enter(account, machine, "pending");
  step(account, machine, account.timing.boot, () => {
    const kind = machine.hibernated ? "resume" : "boot";
    machine.hibernated = false;
    enter(account, machine, "running");
    account.tell("machine", { kind, machine });
  });
}

export function powerOff(account: Account, machine: Machine, kind: "stop" | "hibernate") {
  if (machine.state !== "running" && machine.state !== "pending") return;
  machine.hibernated = kind === "hibernate";
  enter(account, machine, "stopping");
  account.tell("machine", { kind, machine });
  step(account, machine, account.timing.powerOff, () => enter(account, machine, "stopped"));
}

export function destroy(account: Account, machine: Machine) {
  if (isGone(machine)) return;
  enter(account, machine, "shutting-down");
  account.tell("machine", { kind: "terminate", machine });
  step(account, machine, account.timing.powerOff, () => {
    machine.knownUntil = Math.min(machine.knownUntil, account.clock.now() + HOUR);
    enter(account, machine, "terminated");
  });
}
