import { expect, onTestFailed } from "vitest";
import { HOUR } from "../../src/base/clock.ts";
import type { ApiRequest } from "../../src/kubernetes/transport.ts";
import type { Plan } from "./plan.ts";
import { Simulation } from "./run.ts";
import { aPlan } from "./scenarios.ts";
import { describeRequest } from "./wire.ts";
import { DRAINER } from "./world.ts";

/** A plan that a test plays step by step, to arrange a fault or a moment by hand. A failure prints the timeline. */
export async function startStory(parts: Partial<Plan>) {
  const run = await Simulation.start(aPlan({ firstSweepAt: 5000, ...parts }), { traced: true });
  const { world } = run;
  const { aws, cluster, clock } = world;
  onTestFailed(() => console.log(run.timeline.join("\n")));

  const watches: { name: string; silent: boolean }[] = [];
  const watch = cluster.watch.bind(cluster);
  cluster.watch = (request, onEvent, user) => {
    if (user !== DRAINER) return watch(request, onEvent, user);
    const opened = { name: describeRequest(request), silent: false };
    watches.push(opened);
    return watch(request, (event) => opened.silent || onEvent(event), user);
  };
  const requests: ApiRequest[] = [];
  const serve = cluster.serve.bind(cluster);
  const listeners = new Set<(name: string) => void>();
  cluster.serve = (request, user) => {
    if (user === DRAINER) requests.push(request);
    if (user === DRAINER) for (const listener of listeners) listener(describeRequest(request));
    return serve(request, user);
  };

  const pass = async (ms: number, until?: () => boolean) => {
    await run.advance(ms, until);
    expect(run.violations).toEqual([]);
  };
  const hooks = (transition: "launch" | "terminate") =>
    aws.actions.filter((action) => action.transition === transition && world.isOurs(action));

  return {
    world,
    lambda: run.lambda,
    /** The instances that were there at first. */
    instances: [...world.kubeletOf.keys()],
    /** The function's requests that reached the cluster, watches apart. */
    requests,
    drains: () => hooks("terminate"),
    gates: () => hooks("launch"),
    /** The pods that ran on the instance, or still do. */
    runsOn: (id: string) => world.kubelets.runs.filter(({ instanceId }) => instanceId === id),
    now: clock.now,
    pass,
    async until(condition: () => unknown, withinMs = HOUR) {
      await pass(withinMs, () => Boolean(condition()));
      expect(condition(), `${condition}`).toBeTruthy();
    },
    async finish() {
      await run.finish();
      expect(run.violations).toEqual([]);
    },
    /** The function's open watches that match tell nothing more. One that it opens later works. */
    silenceWatches(pattern: RegExp, only?: "the newest") {
      const matching = watches.filter(({ name }) => pattern.test(name)).slice(only ? -1 : 0);
      expect(matching, `watches like ${pattern}`).not.toEqual([]);
      for (const opened of matching) opened.silent = true;
    },
    /** Acts once, just before the function's next matching request is served. */
    beforeRequest(pattern: RegExp, act: () => void) {
      const listener = (name: string) => pattern.test(name) && listeners.delete(listener) && act();
      listeners.add(listener);
    },
  };
}

export const lasted = ({ startedAt, endedAt }: { startedAt: number; endedAt?: number }) => endedAt - startedAt;
