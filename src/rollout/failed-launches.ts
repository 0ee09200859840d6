import { messageOf } from "../base/errors.ts";
import { describeTemplate } from "../model/group.ts";
import { changeGroupRecord } from "../state/group-record.ts";
import type { Job } from "../worker/job.ts";
import { stopRollOut } from "./stop.ts";

/** One failed launch can be a bad machine. This many in a row point to the image or the user data. */
const STREAK = 2;

/** Never throws: the launch is abandoned whether or not it could be counted. */
export async function noteFailedLaunch(job: Job, reason: string): Promise<void> {
  const { cluster, clock, measure, group, instanceId, log } = job;
  const template = describeTemplate(group.instances.find(({ id }) => id === instanceId)?.template ?? {});
  let streak = 0;
  let firstToReport = false;
  try {
    await changeGroupRecord(cluster.leases, group.name, clock.now(), ({ failedLaunches }) => {
      const earlier = failedLaunches?.template === template ? failedLaunches : undefined;
      const instanceIds = [...new Set([...(earlier?.instanceIds ?? []), instanceId])].slice(-STREAK);
      streak = instanceIds.length;
      firstToReport = streak >= STREAK && !earlier?.reported;
      return { failedLaunches: { ...earlier, instanceIds, template, reported: streak >= STREAK } };
    });
  } catch (error) {
    log.warn(`Could not count the failed launch: ${messageOf(error)}`);
    return;
  }
  if (streak < STREAK) return;
  const finding = `launches from ${template} keep failing: ${reason}`;
  if (firstToReport) {
    log.error(`Group ${group.name}: ${finding}`, { template });
    measure({ LaunchesFailing: 1 }, { group: group.name, template });
  }
  await stopRollOut(job, finding);
}

export async function notePassedLaunch({ cluster, clock, group }: Job): Promise<void> {
  await changeGroupRecord(cluster.leases, group.name, clock.now(), () => ({ failedLaunches: undefined }));
}
