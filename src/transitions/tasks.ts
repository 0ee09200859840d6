import { WORK } from "../model/work.ts";
import { type Complete, type Job, proceed, type Task } from "../worker/job.ts";
import { LaunchGate } from "./launch.ts";
import { Termination } from "./terminate.ts";
import { WarmUp } from "./warm-up.ts";

export const NOTHING_TO_DO = proceed("nothing runs on an instance in the warm pool");
const discard = async (): Promise<Complete> => NOTHING_TO_DO;

const TASKS = {
  drain: (job: Job) => new Termination(job),
  gate: (job: Job) => new LaunchGate(job),
  "warm-up": (job: Job) => new WarmUp(job),
  none: () => ({ shortcut: discard, step: discard, timeUp: discard }),
};

export const taskFor = (job: Job): Task => TASKS[WORK[job.work].task](job);
