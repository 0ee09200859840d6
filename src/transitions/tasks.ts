import { DryRun } from "../triggers/dry-run.ts";
import type { Complete, Job, Task } from "../worker/job.ts";
import { proceed } from "../worker/job.ts";
import { LaunchGate } from "./launch.ts";
import { Termination } from "./terminate.ts";
import { WarmUp } from "./warm-up.ts";

const discard = async (): Promise<Complete> => proceed("nothing runs on an instance in the warm pool");

export function taskFor(job: Job): Task {
  if (job.work === "discard") return { shortcut: discard, step: discard, timeUp: discard };
  if (job.rt.settings.dryRun) return new DryRun(job);
  if (job.work === "launch") return new LaunchGate(job);
  return job.work === "warm-up" ? new WarmUp(job) : new Termination(job);
}
