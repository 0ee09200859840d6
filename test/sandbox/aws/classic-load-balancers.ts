import type { Account } from "./account.ts";
import { required } from "./errors.ts";
import { tagsOfEach } from "./target-groups.ts";
import { deregister, findBalancer, register, targetHealth } from "./targets.ts";

const find = (account: Account, name: string) => findBalancer(account, name, true);

const state = (State: string, ReasonCode: string, Description: string) => ({ State, ReasonCode, Description });
const STATES = {
  initial: state("OutOfService", "ELB", "Instance registration is still in progress."),
  healthy: state("InService", "N/A", "N/A"),
  unhealthy: state(
    "OutOfService",
    "Instance",
    "Instance has failed at least the UnhealthyThreshold number of health checks consecutively.",
  ),
  draining: state("InService", "N/A", "Instance deregistration currently in progress."),
  stopped: state("OutOfService", "Instance", "Instance is in stopped state."),
  absent: state("OutOfService", "N/A", "Instance is not currently registered with the LoadBalancer."),
};

const registered = ({ targets }) =>
  [...targets].flatMap(([InstanceId, { draining }]) => (draining ? [] : { InstanceId }));

const change =
  (act) =>
  (account: Account, { LoadBalancerName, Instances }) => {
    const balancer = find(account, LoadBalancerName);
    for (const { InstanceId } of Instances) act(account, LoadBalancerName, InstanceId);
    return { Instances: registered(balancer) };
  };

export const classicCalls = {
  DescribeLoadBalancers(account: Account, { LoadBalancerNames, Marker, PageSize }) {
    const all = LoadBalancerNames?.length
      ? LoadBalancerNames.map((name) => find(account, name)).sort((a, b) => a.order - b.order)
      : [...account.targetGroups.values()].filter(({ kind }) => kind === "classic");
    const { items, token } = account.page(all, Marker, PageSize, { usual: 400, most: 400 });
    const LoadBalancerDescriptions = items.map((balancer) => ({
      LoadBalancerName: balancer.name,
      VPCId: balancer.vpcId,
      Instances: registered(balancer),
    }));
    return { LoadBalancerDescriptions, NextMarker: token };
  },
  DescribeTags(account: Account, { LoadBalancerNames }) {
    const all = tagsOfEach(LoadBalancerNames, (name) => find(account, name));
    return { TagDescriptions: all.map(({ address, Tags }) => ({ LoadBalancerName: address, Tags })) };
  },
  DescribeInstanceHealth(account: Account, input) {
    required(input, "LoadBalancerName");
    const { name, targets } = find(account, input.LoadBalancerName);
    const asked = input.Instances?.length ? input.Instances.map(({ InstanceId }) => InstanceId) : [...targets.keys()];
    const InstanceStates = asked
      .filter((id) => account.machines.get(id)?.state !== "terminated")
      .map((InstanceId) => {
        const { State } = targetHealth(account, name, InstanceId);
        return { InstanceId, ...(STATES[State] ?? (targets.has(InstanceId) ? STATES.stopped : STATES.absent)) };
      });
    return { InstanceStates };
  },
  RegisterInstancesWithLoadBalancer: change(register),
  DeregisterInstancesFromLoadBalancer: change(deregister),
};
