import { iso, SECOND, sleep, within } from "../../base/clock.ts";
import { mapLimited } from "../../base/collections.ts";
import { messageOf } from "../../base/errors.ts";
import type { Instance } from "../../model/group.ts";
import { isHeld, type LeaseView } from "../../model/lease.ts";
import { isOn } from "../../model/machine.ts";
import { COUNT_AFTER_MS, isCrowd, leavingSiblings } from "../../policy/crowd.ts";
import { editNode } from "../../state/edit-node.ts";
import { cordonUnlessLeaving, marksOf, parseMarks } from "../../state/marks.ts";
import { leaseNameFor } from "../../state/stored.ts";
import { Action } from "../../worker/action.ts";
import { findNode } from "../../worker/find-node.ts";
import type { Needs } from "../../worker/job.ts";
import type { Stage } from "../stage.ts";

const MAX_WAIT_MS = 35 * SECOND;

type Sibling = Needs<"cloud" | "cluster" | "times" | "cordoning" | "newHolderName" | "pace">;

/**
 * Sees that every node that leaves together with this one is cordoned, so that no pod moves onto one of them.
 * It only spares pods a second move, so it never fails a drain and is not waited for long.
 */
export const siblings: Stage = {
  reads: "The group",
  forecast: async () => [],
  start(job: Sibling) {
    let cordoned: Promise<undefined> | undefined;
    return {
      async beforeBegin({ toEvict }) {
        if (toEvict.length > 0) cordoned ??= awaitCordons(job);
        return cordoned;
      },
    };
  },
};

async function awaitCordons(job: Sibling): Promise<undefined> {
  const { cordoning, clock } = job;
  const cordonAll = async (): Promise<void> => {
    await Promise.all(cordoning.values());
    const elsewhere = leavingSiblings(job).filter(({ id }) => !cordoning.has(id));
    if (elsewhere.length > 0) {
      const done = cordonForThem(job, elsewhere).catch((error: unknown) => {
        job.log.warn(`Could not cordon the nodes that leave with this one: ${messageOf(error)}`);
      });
      for (const { id } of elsewhere) cordoning.set(id, done);
    }
    await Promise.all(cordoning.values());
  };
  await within(clock, Math.min(MAX_WAIT_MS, (job.times.deadline - job.times.since) / 4), cordonAll());
}

/** Their events may be late or lost. One invocation does it for all, or a hundred would each try the other 99. */
async function cordonForThem(job: Sibling, others: Instance[]): Promise<void> {
  const { cluster, clock, newHolderName } = job;
  const uncordoned = async (): Promise<Instance[]> => {
    const marks = (await cluster.nodes.allMarks()).map(parseMarks);
    const cordoned = new Set(marks.map((each) => each?.leaving && each.instanceId));
    return others.filter(({ id }) => !cordoned.has(id));
  };
  let missing = await uncordoned();
  if (missing.length === 0) return;

  const name = leaseNameFor("cordon", job.group.name);
  const seen = await cluster.leases.named(name);
  const content = {
    name,
    kind: "cordon",
    holder: newHolderName(),
    renewedAt: clock.now(),
    durationMs: MAX_WAIT_MS,
  } as const;
  const lease = seen && isHeld(seen, clock.now()) ? undefined : await cluster.leases.write(content, seen);
  if (!lease) return released(job, name);
  try {
    // Their own invocations are left to it for as long as they make progress.
    const patience = (): number => (isCrowd(job.group) ? COUNT_AFTER_MS + 2 * SECOND : SECOND) + job.pace.lagMs;
    for (let progressAt = clock.now(); missing.length > 0 && clock.now() < progressAt + patience(); ) {
      await sleep(clock, job.pace.lagMs > 0 ? SECOND : SECOND / 4);
      const before = missing.length;
      missing = await uncordoned();
      if (missing.length < before) progressAt = clock.now();
    }
    await proveAndCordon(job, missing);
  } finally {
    await cluster.leases.remove(lease);
  }
}

async function released(job: Sibling, name: string): Promise<void> {
  const { cluster, clock, scope } = job;
  const waiting = scope.child();
  const live = cluster.leases.followNamed(name, waiting);
  try {
    while (!waiting.closed) {
      const lease: LeaseView | undefined = (await live.read()).find((each) => isHeld(each, clock.now()));
      if (!lease) return;
      await waiting.waitUntil(lease.renewedAt + MAX_WAIT_MS);
    }
  } finally {
    waiting.close();
  }
}

async function proveAndCordon(job: Sibling, instances: Instance[]): Promise<void> {
  const { cloud, cluster, clock, log, group } = job;
  const machines = await cloud.machines.many(instances.map(({ id }) => id));
  await mapLimited(instances, 10, async (instance) => {
    const machine = machines.get(instance.id);
    const node = machine && isOn(machine) ? await findNode(cluster.nodes, instance.id, machine) : undefined;
    if (!node || marksOf(node).leaving) return;
    const action = await Action.prove(job, group, instance, { on: "terminate" });
    if (!action) return;
    const edit = cordonUnlessLeaving({ work: action.work, since: iso(clock.now()) });
    await editNode(cluster.nodes, node, edit, () => action.confirm());
    log.info("Cordoned, as it leaves together with another node", {
      instanceId: instance.id,
      group: group.name,
      node: node.name,
    });
  });
}
