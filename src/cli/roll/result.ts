import { count } from "../../base/text.ts";
import { shell } from "../../inspect/shell.ts";
import type { Session } from "../session.ts";
import { type Line, styled } from "../text.ts";
import type { Ended } from "./follow.ts";
import { isOutdated, staying, type Target } from "./proposal.ts";

export interface GroupResult {
  name: string;
  result: "rolled" | "up-to-date" | "failed" | "unknown" | "not-started";
  refreshId: string | null;
  reason: string | null;
}

/** Says how a refresh has ended. */
export function conclude({ out, where }: Session, { group, refresh }: Ended, target?: Target): GroupResult {
  const { name, inService, instances } = group;
  const { id: refreshId, status, stoppedBecause, statusReason } = refresh;
  // A failure in the last batch can come too late to cancel anything.
  if (status === "Successful" && !stoppedBecause) {
    // Someone else's refresh may cover only a part or aim elsewhere, and the template may have changed meanwhile.
    const saved = target && { ...target, saved: target.templates.every((each) => group.templates?.includes(each)) };
    const left = staying(group).filter((instance) => isOutdated(instance, saved)).length;
    if (left > 0) {
      const reason = `the refresh ended with ${count(left, "instance")} still outdated`;
      out.print([styled("red", `Group ${name} is not rolled: ${reason}. Run the command again.`)]);
      return { name, result: "failed", refreshId, reason };
    }
    out.print([styled("green", `Group ${name} is rolled: ${count(inService, "instance")} in service.`)]);
    return { name, result: "rolled", refreshId, reason: null };
  }
  const reason = stoppedBecause ?? `the refresh ended as ${status}${statusReason ? `: ${statusReason}` : ""}`;
  const lines: Line[] = [[styled("red", `The roll-out of ${name} was stopped: ${reason}`)]];
  const strays = staying(group).filter(({ outdated }) => outdated).length;
  if (status === "RollbackSuccessful") {
    lines.push([`Group ${name} is rolled back: ${count(inService, "instance")} in service.`]);
  } else if (strays > 0 && (refresh.rollsBack || (target && !target.saved))) {
    const left = `It was not rolled back. To replace the ${count(strays, "instance")} of the new version:`;
    lines.push([left], [shell`node-drainer roll ${[name, ...where]}`]);
  }
  const retained = instances.filter(({ state }) => state === "retained").length;
  if (retained > 0) lines.push([`The group retains ${count(retained, "instance")}: see node-drainer status.`]);
  out.print(...lines);
  return { name, result: "failed", refreshId, reason };
}
