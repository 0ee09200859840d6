import { messageOf } from "../../base/errors.ts";
import type { CheckName, Finding } from "../answers.ts";

/** The ways to word one check's result. Whatever is not ok comes with its fix. */
export function findingsOf(check: CheckName, group: string | null = null) {
  const finding = (level: Finding["level"], message: string, fix: string | null): Finding => ({
    check,
    level,
    group,
    message,
    fix,
  });
  return {
    ok: (message: string) => finding("ok", message, null),
    warning: (message: string, fix: string) => finding("warning", message, fix),
    error: (message: string, fix: string) => finding("error", message, fix),
    unreadable: (level: "warning" | "error", what: string, error: unknown) =>
      finding(
        level,
        `${what} could not be read: ${messageOf(error)}`,
        "Allow the call that failed and give it a network path, then check again.",
      ),
  };
}
