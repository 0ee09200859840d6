import { MINUTE } from "../../base/clock.ts";
import { Memo } from "../../base/memo.ts";
import { firstFew } from "../../base/text.ts";
import type { Live } from "../../kubernetes/live.ts";
import type { Attachment } from "../../kubernetes/volumes.ts";
import type { PodView } from "../../model/pod.ts";
import { hasEnded } from "../../policy/rules.ts";
import type { Job, Wait } from "../../worker/job.ts";
import { wait } from "../../worker/job.ts";

/** A volume that is still attached when the machine goes off costs its next pod six minutes. */
export class VolumeDetach {
  private attachments: Live<Attachment> | undefined;
  private readonly volumes: Memo<string | undefined>;
  private readonly job: Job;

  constructor(job: Job) {
    this.job = job;
    this.volumes = new Memo(job.rt.clock, 10 * MINUTE);
  }

  /** The volumes of pods that stay will never detach, so they do not count. */
  async pending(nodeName: string, staying: readonly PodView[]): Promise<Wait | undefined> {
    const { rt, scope } = this.job;
    this.attachments ??= rt.cluster.volumes.followAttachments(scope);
    const attached = (await this.attachments.read()).filter(({ node }) => node === nodeName);
    if (attached.length === 0) return undefined;
    const inUse = await Promise.all(
      staying
        .filter((pod) => !hasEnded(pod) && !(pod.graceEndsAt && pod.containersEnded))
        .flatMap(({ namespace, claims }) =>
          claims.map((claim) =>
            this.volumes.get(`${namespace}/${claim}`, () => rt.cluster.volumes.behindClaim(namespace, claim)),
          ),
        ),
    );
    const waitedFor = attached.flatMap(({ volume }) =>
      volume && !inUse.includes(volume) ? [`volume ${volume} to detach`] : [],
    );
    return waitedFor.length > 0 ? wait(firstFew(waitedFor.sort(), 5)) : undefined;
  }
}
