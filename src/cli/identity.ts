import type { Account } from "../aws/operator.ts";
import { callerIdentity, profileNames } from "../aws/operator-account.ts";
import { messageOf } from "../base/errors.ts";
import { likelyMeant } from "../base/spelling.ts";
import { firstFew, quote } from "../base/text.ts";
import { unknownName } from "./exit.ts";

/** The SDK would pass over a profile that is not there, and go on with whatever other credentials it finds. */
export async function assertProfileExists(option: string | undefined, env: NodeJS.ProcessEnv): Promise<void> {
  const profile = option ?? env.AWS_PROFILE;
  if (!profile || profile === "default") return;
  const names = await profileNames();
  if (names.includes(profile)) return;
  const suggestions = likelyMeant(profile, names);
  const known = names.length > 0 ? `You have: ${firstFew(names, 10)}` : "You have none";
  const missing = `there is no AWS profile ${quote(profile)}${option ? "" : ", which AWS_PROFILE names"}`;
  throw unknownName({ reason: suggestions.length > 0 ? missing : `${missing}. ${known}`, suggestions });
}

/** Never rejects: whatever else is asked will say if the credentials are no good. */
export async function describeIdentity(where: Account, env: NodeJS.ProcessEnv): Promise<string> {
  const profile = where.profile ?? env.AWS_PROFILE;
  const by = profile ? ` (profile ${profile})` : "";
  return callerIdentity(where).then(
    ({ account, arn }) => `account ${account}, region ${where.region}, as ${arn}${by}`,
    (error: unknown) => `region ${where.region}${by}; STS did not name the account or you: ${messageOf(error)}`,
  );
}
