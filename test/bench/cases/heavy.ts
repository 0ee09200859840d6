import { SWEEP } from "../../sandbox/sandbox.ts";
import { megabytes, seconds } from "../report.ts";
import { addBusyNodes, asOnLambda, completion, onStage, scaleIn } from "../stage.ts";

/** As with a long inline script or configuration. */
const podsOf = (kilobytes: number) => {
  const env = Array.from({ length: kilobytes }, (_, index) => ({ name: `PART_${index}`, value: "x".repeat(968) }));
  return { spec: { containers: [{ name: "main", image: "registry.example.com/heavy:1", env }] } };
};

async function drainOne(sandbox, pods: number, kilobytes: number) {
  const [instance] = await addBusyNodes(sandbox, "workers", 1, pods, {}, podsOf(kilobytes));
  return { work: `${pods} pods of ${kilobytes} kB on a node`, ...(await scaleIn(sandbox, instance)) };
}

async function sweepMany(sandbox, nodes: number, pods: number, kilobytes: number) {
  const instances = await addBusyNodes(sandbox, "workers", nodes, pods, {}, podsOf(kilobytes));
  for (const { id } of instances) sandbox.aws.terminate(id);
  const result = await sandbox.fn.start(SWEEP).done;
  for (const { id } of instances) await completion(sandbox, id);
  return { work: `one sweep with ${nodes} nodes of ${pods} pods of ${kilobytes} kB`, ms: result.durationMs, ...result };
}

export const heavy = (report, { quick }) =>
  onStage({ controllers: false }, async (sandbox) => {
    asOnLambda(sandbox);
    sandbox.addGroup({ name: "workers" });
    const cold = async (work) => {
      await sandbox.fn.idle();
      sandbox.fn.configure({});
      return work();
    };
    const results = [await cold(() => drainOne(sandbox, 250, 200))];
    if (!quick) results.push(await cold(() => drainOne(sandbox, 50, 1000)));
    sandbox.delivers = () => false;
    results.push(await cold(() => sweepMany(sandbox, quick ? 3 : 12, 60, 200)));

    report.table(
      results.map(({ work, ms, cpuMs, peakMemoryMb }) => ({
        "from cold": work,
        time: seconds(ms),
        processor: seconds(cpuMs),
        memory: megabytes(peakMemoryMb),
      })),
    );
    for (const { work, peakMemoryMb } of results)
      report.target(peakMemoryMb < 200, `${work}, under 200 MB`, megabytes(peakMemoryMb));
  });
