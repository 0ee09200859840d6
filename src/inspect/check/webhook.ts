import { messageOf } from "../../base/errors.ts";
import type { Finding } from "../answers.ts";
import type { Inspection } from "../inspection.ts";
import { findingsOf } from "./findings.ts";

/** Otherwise a wrong secret shows only when a notice is lost. The operator is never asked to read it. */
export async function checkWebhook({ settings, askedBy, tryWebhookSecret }: Inspection): Promise<Finding[]> {
  const { ok, warning } = findingsOf("webhook");
  if (!settings.notifyWebhookSecret) return [];
  const findings: Finding[] = [];
  if (settings.notifyWebhookUrl) {
    const unused = "NOTIFY_WEBHOOK_URL is not used beside NOTIFY_WEBHOOK_SECRET, but can be read in the environment";
    findings.push(warning(unused, "Deploy without NOTIFY_WEBHOOK_URL."));
  }
  if (askedBy === "operator") return findings;
  try {
    await tryWebhookSecret(settings.notifyWebhookSecret);
    return [...findings, ok("its secret holds an address")];
  } catch (error) {
    const fix = "Put the webhook's URL into the secret that NOTIFY_WEBHOOK_SECRET names, and let the function read it.";
    return [...findings, warning(`no notice can be sent: ${messageOf(error)}`, fix)];
  }
}
