import * as z from "zod/mini";
import { usableUrl } from "../config/settings.ts";
import type { AwsApi } from "./api.ts";

/** The console stores a secret as keys and values unless told otherwise. */
function valuesIn(text: string): string[] {
  try {
    return Object.values(z.record(z.string(), z.unknown()).parse(JSON.parse(text))).map(String);
  } catch {
    return [text];
  }
}

/** Read for each notice, so that a new address needs no deployment. No error quotes the secret. */
export async function readWebhookSecret(aws: AwsApi, SecretId: string): Promise<string> {
  const { SecretString, SecretBinary } = await aws("secretsmanager:GetSecretValue", { SecretId });
  const text = SecretString ?? new TextDecoder().decode(SecretBinary);
  const [url, ...others] = valuesIn(text.trim()).flatMap((value) => usableUrl(value.trim()) ?? []);
  if (url && others.length === 0) return url;
  throw new Error("NOTIFY_WEBHOOK_SECRET must hold one https:// address with no user name or password");
}
