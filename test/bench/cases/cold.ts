import { statSync } from "node:fs";
import { freshBundle } from "../../sandbox/function.ts";
import { apply } from "../../sandbox/manifests.ts";
import { deployment } from "../../sandbox/workloads.ts";
import { median, megabytes, seconds } from "../report.ts";
import { otherFunction } from "../rivals.ts";
import { asOnLambda, onStage, podsOn, scaleIn, untilReady } from "../stage.ts";

const PODS = 110;

/** With a sidecar and the usual settings, a pod is several times the size of a minimal one. */
const container = (name: string) => ({
  name,
  image: `registry.example.com/platform/${name}:v1.2.3`,
  env: Array.from({ length: 25 }, (_, index) => ({
    name: `SETTING_NUMBER_${index}`,
    value: `https://service-${index}.example.com`,
  })),
  resources: { requests: { cpu: "50m", memory: "128Mi" }, limits: { memory: "256Mi" } },
  readinessProbe: { httpGet: { path: "/healthz", port: 8080 } },
});

async function coldStarts(name: string, fn) {
  const starts = [];
  for (let count = 0; count < 9; count++) {
    fn.configure({});
    const result = await fn.start({}).done;
    if (result.error) throw new Error(result.error.errorMessage);
    starts.push(result);
  }
  return {
    "cold start": name,
    "load time": `${Math.round(median(starts.map(({ loadMs }) => loadMs)))} ms`,
    memory: megabytes(median(starts.map(({ peakMemoryMb }) => peakMemoryMb))),
  };
}

export const cold = (report) =>
  onStage({}, async (sandbox) => {
    sandbox.addGroup({ name: "workers" });
    const [leaving] = await sandbox.addNodes("workers", 1, {}, { images: 50 });
    const spec = { containers: ["app", "proxy"].map(container) };
    await apply(sandbox.kube, [deployment("web", { replicas: PODS, stopMs: 500, spec })]);
    await untilReady(sandbox, [leaving], PODS);
    const [next] = await sandbox.addNodes("workers", 1);
    const podBytes = JSON.stringify(podsOn(sandbox, leaving.node)[0]).length;

    const empty = await otherFunction(sandbox, "export const handler = async () => ({});");
    report.table([await coldStarts("node-drainer", sandbox.fn), await coldStarts("an empty handler", empty)]);
    sandbox.fn.configure({});
    asOnLambda(sandbox);
    sandbox.delivers = (event) => event["detail-type"].endsWith("Lifecycle Action");
    const first = await scaleIn(sandbox, leaving);
    await untilReady(sandbox, [next], PODS);
    await sandbox.addNodes("workers", 1);
    const second = await scaleIn(sandbox, next);
    report.table(
      Object.entries({ cold: first, warm: second }).map(([start, { ms, cpuMs, peakMemoryMb }]) => ({
        [`${PODS} pods of ${(podBytes / 1000).toFixed(1)} kB, as on Lambda`]: start,
        time: seconds(ms),
        processor: seconds(cpuMs),
        memory: megabytes(peakMemoryMb),
      })),
    );
    const { peakMemoryMb } = first;
    const bundleMb = statSync(await freshBundle()).size / 1e6;
    report.target(bundleMb < 2.5, "the bundle is under 2.5 MB", `${bundleMb.toFixed(2)} MB`);
    report.target(peakMemoryMb < 160, "a full node is drained in under 160 MB", megabytes(peakMemoryMb));
  });
