import type { Finding } from "../answers.ts";
import type { Inspection } from "../inspection.ts";
import { describePause, standingPauses } from "../pauses.ts";
import { shell } from "../shell.ts";
import { findingsOf } from "./findings.ts";

export async function checkPauses(inspection: Inspection): Promise<Finding[]> {
  const { warning } = findingsOf("paused");
  return (await standingPauses(inspection)).map((pause) =>
    warning(
      `only Spot interruptions are drained in ${describePause(pause)}`,
      pause.group === undefined ? "node-drainer resume" : shell`node-drainer resume ${pause.group}`,
    ),
  );
}
