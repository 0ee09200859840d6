import { onTestFinished } from "vitest";
import { Scope } from "../../../src/base/scope.ts";
import { readSettings } from "../../../src/config/settings.ts";
import { createInspection } from "../../../src/invocation.ts";
import { AwsModel, drainerRules, LAUNCH_HOOK, TERMINATE_HOOK } from "../../sandbox/aws/model.ts";
import { Client } from "../../sandbox/client.ts";
import { Kubelets } from "../../sandbox/kubelet.ts";
import { connectMachines } from "../../sandbox/machines.ts";
import { apply, shippedManifest } from "../../sandbox/manifests.ts";
import { VirtualClock } from "../../sandbox/memory/clock.ts";
import { MemoryCluster } from "../../sandbox/memory/cluster.ts";

export const FUNCTION = { username: "function", groups: ["node-drainer"] };

/** A sound set-up on a virtual clock: cluster "prod", whose group "workers" has one node. No function runs. */
export async function soundAccount(group = {}) {
  const clock = new VirtualClock();
  const aws = new AwsModel({ clock });
  const cluster = new MemoryCluster({ clock });
  const kube = new Client(cluster, clock);
  const kubelets = new Kubelets({ transport: cluster, clock });
  connectMachines(aws, kubelets, () => ({}));
  onTestFinished(() => cluster.stop());

  const arn = aws.account.arn("lambda", "function:node-drainer-prod");
  for (const rule of drainerRules(arn)) aws.putRule(rule);
  const tags = { "kubernetes.io/cluster/prod": "owned" };
  aws.addGroup({ name: "workers", tags, hooks: [TERMINATE_HOOK, LAUNCH_HOOK], ...group });
  const machine = aws.seedInstance("workers");

  /** Waits for a change to the cluster, and for the controllers to act on it. */
  const settle = async (change: Promise<unknown>) => {
    await clock.finish(change);
    await clock.run(5000);
  };
  const create = (...objects) => settle(apply(kube, objects));
  await create(...shippedManifest("rbac.yaml"));

  const revoke = (resource: string) =>
    settle(
      kube.change("/apis/rbac.authorization.k8s.io/v1/clusterroles/node-drainer", ({ rules }) => ({
        rules: rules.filter(({ resources }) => !resources.includes(resource)),
      })),
    );

  async function ask(question, { settings = {}, transport = cluster.as(FUNCTION), ...given } = {}) {
    const scope = new Scope(clock);
    const inspection = createInspection(aws.api("function"), transport, {
      ...{ scope, askedBy: "function", deployed: { arn, timeoutMs: 900_000 }, ...given },
      settings: readSettings({ CLUSTER_NAME: "prod", ...settings }),
    });
    return clock.finish(question(inspection)).finally(() => scope.close());
  }
  return { clock, aws, cluster, kube, machine, arn, settle, create, revoke, ask };
}

export const answering = (status: number) => ({ request: async () => ({ status, body: { message: "no" } }) });
export const unreachable = { request: () => Promise.reject(new Error("connect ETIMEDOUT")) };
export const DENIED = { code: "AccessDenied", status: 403 };
