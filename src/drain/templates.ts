import { SECOND, within } from "../base/clock.ts";
import { mapLimited } from "../base/collections.ts";
import { hasStatus } from "../base/errors.ts";
import { nameOf, type PodView } from "../model/pod.ts";
import { workloadOf } from "../model/workload.ts";
import { asksAutoscalerToWait } from "../policy/rules.ts";
import { deploymentNameOf } from "../policy/single-replica.ts";
import type { Reader } from "../worker/runtime.ts";

const RETRY_MS = 5 * SECOND;

/** Learns which pods have `safe-to-evict` from their Deployment's template. Until it knows, they count as unfinished work. */
export class Templates {
  private readonly inherited = new Map<string, boolean>();
  private retryAt = 0;

  constructor(private readonly reader: Pick<Reader, "cluster" | "clock">) {}

  readonly neverFinishes = ({ namespace, owner }: PodView): boolean =>
    owner?.kind === "ReplicaSet" && this.inherited.get(`${namespace}/${owner.name}`) === true;

  /** Returns when to try again, if some could not be read. */
  async learn(pods: readonly PodView[]): Promise<number | undefined> {
    const { cluster, clock } = this.reader;
    const owners = pods.flatMap(
      (pod) => (asksAutoscalerToWait(pod.annotations) && deploymentNameOf(pod) && workloadOf(pod)) || [],
    );
    const unknown = new Map(owners.filter((set) => !this.inherited.has(nameOf(set))).map((set) => [nameOf(set), set]));
    if (unknown.size === 0) return undefined;
    if (clock.now() < this.retryAt) return this.retryAt;
    const reading = mapLimited([...unknown], 10, async ([name, set]) => {
      const template = await cluster.workloads
        .deploymentTemplate(set)
        .catch((error: unknown) => (hasStatus(error, 403) ? {} : undefined));
      if (template) this.inherited.set(name, asksAutoscalerToWait(template));
    });
    await within(clock, 2 * SECOND, reading);
    if ([...unknown.keys()].every((name) => this.inherited.has(name))) return undefined;
    this.retryAt = clock.now() + RETRY_MS;
    return this.retryAt;
  }
}
