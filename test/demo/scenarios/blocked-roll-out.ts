import { budget, pod, statefulSet } from "../../sandbox/workloads.ts";
import { heading } from "../narrator.ts";
import { confirm, deploy, noMarks, type } from "../steps.ts";

export const blockedRollOut = {
  about: "a budget blocks a drain: the roll-out stops and cleans up after itself",
  settings: { DRAIN_TIMEOUT: "10s" },
  async play(sandbox) {
    const { aws } = sandbox;
    sandbox.addGroup({ name: "workers", retainOnAbandon: true });
    const [blocked] = await sandbox.addNodes("workers", 1);
    const db = [statefulSet("db", { graceSeconds: 2 }), budget("db", { minAvailable: 1 })];
    await deploy(sandbox, [...db, pod("ci-runner", { graceSeconds: 2 })], 2);
    const others = await sandbox.addNodes("workers", 2);
    aws.newTemplateVersion("workers");

    heading("The first of three outdated nodes runs a bare CI runner, and a database that its budget never lets go.");
    console.log("DRAIN_TIMEOUT is 10s, and the group retains an instance whose drain is abandoned.");
    await type(sandbox, `plan ${blocked.id}`);
    const refused = await type(sandbox, "roll workers --yes");
    const startedNothing = !aws.refreshOf("workers");
    const forced = await type(sandbox, "roll workers --yes --force --interval 0.5s");
    await sandbox.fn.idle();
    await sandbox.sweep();
    await type(sandbox, "status");

    heading("Result");
    confirm(refused === 1 && startedNothing, "Without --force, nothing was started.");
    const spared = others.every(({ id }) => aws.stateOf(id) === "InService");
    confirm(forced === 1 && spared, "With it, the refresh was cancelled before its next batch.");
    confirm(
      blocked.kubelet.running().some(({ name }) => name === "db-0"),
      "The database still runs.",
    );
    confirm(await noMarks(sandbox), "No node in service is left cordoned or marked.");
  },
};
