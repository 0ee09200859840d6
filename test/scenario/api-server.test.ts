import { afterAll, beforeAll, describe, inject } from "vitest";
import { systemClock } from "../../src/base/clock.ts";
import { startControlPlane } from "../sandbox/control-plane.ts";
import { Kubelets } from "../sandbox/kubelet.ts";
import { behavesLikeAnApiServer } from "../sandbox/memory/contract.ts";
import { until } from "../sandbox/until.ts";

describe.skipIf(!inject("scenarios").hasPrograms)(
  "the real API server, in the cases that the in-memory one copies",
  () => {
    const node = "worker";
    let setting: object;
    let stop: () => Promise<void>;

    beforeAll(async () => {
      const { client, stop: stopPlane } = await startControlPlane();
      const parts = { transport: client.transport, clock: systemClock };
      const kubelets = new Kubelets(parts);
      stop = () => {
        kubelets.close();
        return stopPlane();
      };
      kubelets.add({ name: node, instanceId: "i-0123456789abcdef0" }).boot();
      await until("the node takes pods", async () =>
        (await client.list("/api/v1/nodes")).some(({ spec }) => !spec.taints),
      );
      setting = { ...parts, node, until: (check) => until("the case can go on", check), finish: (promise) => promise };
    });
    afterAll(() => stop?.());

    behavesLikeAnApiServer(() => setting);
  },
);
