import { expect } from "vitest";
import { HOUR } from "../../src/base/clock.ts";
import { groupRecordOf } from "../../src/state/group-record.ts";
import { KINDS } from "../sandbox/memory/kinds.ts";
import type { Plan } from "./plan.ts";
import { Simulation } from "./run.ts";
import { aPlan } from "./scenarios.ts";

export const GROUP = "group-1";
const ONE_AT_A_TIME = { MinHealthyPercentage: 100, MaxHealthyPercentage: 100, SkipMatching: true };

/** A simulation of three nodes under the default timeouts, with the words that roll-outs are told in. */
export async function aRollOut(parts: Partial<Plan> = {}) {
  const settings = { DRAIN_TIMEOUT: 3600, READY_TIMEOUT: 600, ...parts.settings };
  const run = await Simulation.start(aPlan({ groups: [{ size: 3 }], story: [], ...parts, settings }));
  const { world } = run;
  const { aws, kubelets, cluster, clock } = world;
  const flaws = new Map<number, typeof world.badImage>();
  const follow = world.followMachine.bind(world);
  world.followMachine = (change) => {
    const { calmAt } = world;
    Object.assign(world, { badImage: flaws.get(change.machine.templateVersion), calmAt: Number.POSITIVE_INFINITY });
    follow(change);
    world.calmAt = calmAt;
  };
  const refresh = () => aws.refreshOf(GROUP);
  const until = async (what: () => unknown, ms = 3 * HOUR) => {
    await run.advance(ms, () => !!what());
    expect(run.violations).toEqual([]);
    expect(what(), `${what}`).toBeTruthy();
    return what();
  };
  return {
    ...{ run, world, aws, clock, flaws, refresh, until },
    first: aws.instancesOf(GROUP)[0].id,
    /** To a new version, which the group is set to unless a rollback is asked for. */
    start(preferences = {}, flaw?: typeof world.badImage) {
      const desired = "AutoRollback" in preferences;
      const version = aws.newTemplateVersion(GROUP, { use: !desired });
      flaws.set(version, flaw);
      const DesiredConfiguration = desired
        ? { LaunchTemplate: { LaunchTemplateName: GROUP, Version: `${version}` } }
        : undefined;
      aws.startRefresh(GROUP, { Preferences: { ...ONE_AT_A_TIME, ...preferences }, DesiredConfiguration });
    },
    /** How the refresh ended, once all is tidy. */
    async ending(): Promise<string> {
      await until(() => refresh().EndTime);
      expect((await run.finish()).violations).toEqual([]);
      return refresh().Status;
    },
    versions: () => aws.instancesOf(GROUP).map(({ templateVersion }) => templateVersion),
    ofVersion: (version: number, state?: string) =>
      aws.instancesOf(GROUP, state).find(({ templateVersion }) => templateVersion === version)?.id,
    running: (app: string, on?: string) =>
      kubelets.running().filter(({ namespace, instanceId }) => namespace === app && (!on || instanceId === on)),
    record() {
      const [lease] = cluster.store.all(KINDS.leases, ({ metadata }) => metadata.name.startsWith("group-"));
      return lease && groupRecordOf({ record: lease.metadata.annotations["node-drainer/record"] });
    },
    killInvocations() {
      for (const invocation of [...run.lambda.running]) invocation.kill("by the test");
    },
  };
}
