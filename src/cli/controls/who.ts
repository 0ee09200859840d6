import { userInfo } from "node:os";
import type { Account } from "../../aws/operator.ts";
import { callerIdentity } from "../../aws/operator-account.ts";

/** Whose name goes on a control. In an incident, trouble at STS must not stop one. */
export async function whoIs(account: Account): Promise<string> {
  const identity = await callerIdentity(account).catch(() => undefined);
  return identity?.arn ?? userInfo().username;
}
