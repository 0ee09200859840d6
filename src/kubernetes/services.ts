import type { V1Service } from "@kubernetes/client-node";
import { MINUTE } from "../base/clock.ts";
import { hasStatus } from "../base/errors.ts";
import { Memo } from "../base/memo.ts";
import type { Cluster } from "../model/cluster.ts";
import type { ServiceName, ServiceView, TargetGroupBinding } from "../model/load-balancer.ts";
import { nameOf } from "../model/pod.ts";
import { type Client, path, type Wire, type WireObject } from "./client.ts";

type RawBinding = WireObject & { spec?: { targetGroupARN?: string; serviceRef?: { name?: string } } };

function toBinding({ metadata, spec }: RawBinding): TargetGroupBinding {
  const [namespace, name] = [metadata?.namespace, spec?.serviceRef?.name];
  return { arn: spec?.targetGroupARN ?? "", service: namespace && name ? { namespace, name } : undefined };
}

/** What stands behind the load balancers. */
export function createServices(client: Client): Cluster["services"] {
  const services = new Memo<ServiceView | undefined>(client.clock, MINUTE);
  const read = async ({ namespace, name }: ServiceName): Promise<ServiceView | undefined> => {
    const at = path`/api/v1/namespaces/${namespace}/services/${name}`;
    const raw = await client.object<Wire<V1Service>>({ method: "GET", path: at }, 404);
    return raw && { local: raw.spec?.externalTrafficPolicy === "Local", selector: raw.spec?.selector };
  };
  return {
    named: (service) => services.get(nameOf(service), () => read(service)),
    targetGroupBindings: () =>
      client.list({ path: "/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings", view: toBinding }).catch((error) => {
        if (hasStatus(error, 404)) return [];
        throw error;
      }),
  };
}
