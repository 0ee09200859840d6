import { expose } from "../../sandbox/exposed-service.ts";
import { Traffic } from "../../sandbox/traffic.ts";
import { until } from "../../sandbox/until.ts";
import { budget, deployment } from "../../sandbox/workloads.ts";
import { heading } from "../narrator.ts";
import { confirm, deploy, noMarks, noneCutOff, type } from "../steps.ts";

const WEB = { namespace: "default", app: "web", policy: "Cluster" } as const;
const ROLL = "roll workers --to 2 --canary 1 --soak 16s --rollback --yes --interval 0.5s";

export const failingRollOut = {
  about: "a bad image is caught by its canary and rolled back, with no failed request",
  async play(sandbox) {
    const { aws, kubelets } = sandbox;
    sandbox.addGroup({ name: "workers" });
    const old = (await sandbox.addNodes("workers", 3)).map(({ id }) => id);
    const traffic = new Traffic(sandbox);
    sandbox.onClose(traffic.stop);
    await deploy(sandbox, [deployment("web", { replicas: 3, stopMs: 800 }), budget("web", { maxUnavailable: 1 })], 3);
    await until("the service is up", () => traffic.serving(WEB) === 3);
    const { address, stop } = await expose(sandbox, traffic, { ...WEB, drainSeconds: 1, checkMs: 300, lagMs: 200 });
    sandbox.onClose(stop);
    aws.newTemplateVersion("workers", { use: false });
    const isNew = (id: string) => aws.machine(id).templateVersion === 2;
    aws.onEvent((event) => {
      if (!event["detail-type"].endsWith("Checkpoint Reached")) return;
      for (const run of kubelets.running()) if (isNew(run.instanceId)) kubelets.setReady(run, false);
    });
    const stopSweeping = sandbox.sweepEvery(2000);

    heading("Three nodes serve 100 requests a second. Version 2 of their launch template has a bad image:");
    console.log("its nodes join and its pods start, but soon they fail their readiness probes. Sweeps come every 2s.");
    const requests = traffic.send(WEB, address, 10);
    const code = await type(sandbox, ROLL);
    traffic.stop();
    const retried = await type(sandbox, ROLL);
    stopSweeping();
    await sandbox.fn.idle();
    await sandbox.sweep();

    heading("Result");
    const { refreshes, templateVersion } = aws.group("workers");
    const tried = [...aws.account.machines.keys()].filter(isNew);
    const spared = old.filter((id) => aws.stateOf(id) === "InService");
    confirm(code === 1 && spared.length === 2, "The bad image cost one of the three nodes.");
    const back = refreshes[0].status === "RollbackSuccessful" && tried.every((id) => !aws.stateOf(id));
    confirm(back && templateVersion === "1", "The group is back on version 1, and no instance of version 2 is left.");
    confirm(requests.failed.length === 0 && noneCutOff(sandbox), `None of ${requests.sent} requests failed.`);
    confirm(retried === 1 && refreshes.length === 1, "The same command again was refused.");
    confirm(await noMarks(sandbox), "No node is left cordoned or marked.");
  },
};
