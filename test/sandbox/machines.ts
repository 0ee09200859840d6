import type { Machine } from "../../src/model/machine.ts";
import type { AwsModel } from "./aws/model.ts";
import type { Kubelet, Kubelets, NodeOptions } from "./kubelet.ts";

export const GROUP_LABEL = "sandbox/group";

/** What a machine's image and user data make of it. */
export interface Bootstrap extends Partial<NodeOptions> {
  /** `false`: user data that starts the kubelet only once the instance is headed for service. */
  joinsWhileWarming?: boolean;
}

/** Gives each machine of the AWS model a kubelet that goes up and down with it. Returns them by instance id. */
export function connectMachines(aws: AwsModel, kubelets: Kubelets, bootstrapOf: (machine: Machine) => Bootstrap) {
  const byInstance = new Map<string, Kubelet>();

  aws.onMachine(({ kind, machine }) => {
    if (kind === "stop" || kind === "terminate") return byInstance.get(machine.id)?.stop();
    if (kind === "hibernate") return byInstance.get(machine.id)?.hibernate();

    const { joinsWhileWarming = true, ...own } = bootstrapOf(machine);
    const waits = !joinsWhileWarming && machine.targetState.startsWith("Warmed:");
    const options = {
      name: machine.privateDnsName,
      instanceId: machine.id,
      zone: machine.zone,
      address: machine.privateIp,
      ...own,
      labels: { [GROUP_LABEL]: machine.group?.replace(/[^\w.-]+/g, "-") ?? "none", ...own.labels },
      joinMs: waits ? Infinity : own.joinMs,
      readyMs: own.readyMs,
    };
    const kubelet = byInstance.get(machine.id) ?? kubelets.add(options);
    byInstance.set(machine.id, kubelet);
    Object.assign(kubelet.options, options);

    if (kind === "resume") kubelet.resume();
    else if (kind === "promote") kubelet.machine.after(options.joinMs ?? 0, () => kubelet.join());
    else kubelet.boot();
  });

  return byInstance;
}
