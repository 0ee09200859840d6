import { createHooks } from "../../src/aws/hooks.ts";
import { patiently } from "../../src/aws/retry.ts";
import { Scope } from "../../src/base/scope.ts";
import { plan } from "../../src/inspect/plan.ts";
import { status } from "../../src/inspect/status.ts";
import { createInspection } from "../../src/invocation.ts";
import { createCluster } from "../../src/kubernetes/cluster.ts";
import { aSession } from "../unit/cli/fakes.ts";
import type { Lambda } from "./lambda.ts";
import { PERSON, type World } from "./world.ts";

export const ALICE = "arn:aws:sts::111122223333:assumed-role/on-call/alice";
const UNREACHABLE = { request: () => Promise.reject(new Error("connect ETIMEDOUT")) };

/** What the real commands need, to run in a simulation. `onStored` hears of each write that the cluster has taken. */
export function sessionIn(world: World, lambda: Lambda, onStored = () => {}) {
  const { clock, aws, cluster } = world;
  const use = async (work) => {
    const scope = new Scope(clock);
    const api = patiently(aws.api("operator"), scope, () => 0.5);
    const transport = world.outage ? UNREACHABLE : cluster.as(PERSON);
    const given = { scope, settings: lambda.deployed, askedBy: "operator", deployed: {} } as const;
    const { leases } = createCluster(transport, scope);
    const write: typeof leases.write = async (...args) => {
      const written = await leases.write(...args);
      if (written) onStored();
      return written;
    };
    const writes = { leases: { ...leases, write }, complete: createHooks(api, clock).complete };
    return work({ ...createInspection(api, transport, given), ...writes }).finally(() => scope.close());
  };
  const source = {
    status: (group) => use((hands) => status(hands, group)),
    plan: (target) => use((hands) => plan(hands, target)),
  };
  const desk = { use, who: async () => ALICE, terminate: async (id) => aws.terminate(id, { decrement: false }) };
  return aSession(source, { clock, desk });
}
