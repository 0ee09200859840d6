import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE } from "../../../src/base/clock.ts";
import { apply, objectPath } from "../../sandbox/manifests.ts";
import { budget, deployment } from "../../sandbox/workloads.ts";
import { seconds } from "../report.ts";
import { completion, onStage, takeRequests, untilReady } from "../stage.ts";

export const blocked = (report, { quick }) =>
  onStage({}, async (sandbox) => {
    const minutes = quick ? 2 : 10;
    sandbox.addGroup({ name: "workers" });
    const [leaving] = await sandbox.addNodes("workers", 1);
    const blocker = budget("web", { maxUnavailable: 0 });
    await apply(sandbox.kube, [deployment("web", { replicas: 10 }), blocker]);
    await untilReady(sandbox, [leaving], 10);
    await sandbox.addNodes("workers", 1);
    await takeRequests(sandbox);

    sandbox.aws.terminate(leaving.id);
    await sleep(MINUTE / 2);
    sandbox.sweepEvery(MINUTE);
    sandbox.sweep();
    await sleep(minutes * MINUTE - MINUTE / 2);
    const requests = await takeRequests(sandbox);
    const awsCalls = sandbox.aws.calls.length;
    const freedAt = Date.now();
    await sandbox.kube.delete(objectPath(blocker));
    const { endedAt } = await completion(sandbox, leaving.id);
    if (endedAt < freedAt) throw new Error("The drain ended while the budget still blocked it");

    const kinds = requests.map(({ verb, resource }) => `${verb} ${resource}`);
    const perMinute = (count: number) => (count / minutes).toFixed(1);
    report.table(
      [...new Set(kinds)].map((kind) => ({
        [`10 pods blocked for ${minutes} minutes, sweeps included`]: kind,
        "a minute": perMinute(kinds.filter((other) => other === kind).length),
      })),
    );
    console.log(
      `  AWS calls a minute: ${perMinute(awsCalls)}; completed ${seconds(endedAt - freedAt)} after the budget went`,
    );
    report.target(
      requests.length <= 15 * minutes,
      "at most 15 Kubernetes requests a minute",
      perMinute(requests.length),
    );
  });
