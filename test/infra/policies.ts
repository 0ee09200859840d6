import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { generalStatements, groupStatements } from "../../infra/cdk/policy.ts";

const read = (path: string) => readFileSync(new URL(`../../infra/${path}`, import.meta.url), "utf8");

/** What Lambda itself does with the role: it writes the log, through its key, and makes network interfaces in a VPC. */
export const isLambdasOwn = (action: string) =>
  /^logs:|^kms:|^ec2:(\w+NetworkInterfaces?|\w+PrivateIpAddresses|DescribeSubnets)$/.test(action);

function actionsIn(policies: string) {
  const quoted = policies.matchAll(
    /"((?!aws:|arn:|sts:AssumeRole|lambda:SourceFunctionArn)[a-z0-9]+:[A-Z*][\w*]*)\\?"/g,
  );
  return [...new Set([...quoted].map(([, action]) => action))].filter((action) => !isLambdasOwn(action)).sort();
}

/**
 * The calls that each deployment lets the function make under some choice of settings, sorted. Read from the sources
 * in a few milliseconds, with no program; parity.test.ts holds the answer against what is really deployed.
 */
export function grantedActions(): Record<"sam" | "cdk" | "terraform", string[]> {
  const template = parse(read("sam/template.yaml"), { logLevel: "silent" });
  const eks = {
    arn: () => "",
    clusterName: "",
    logGroupArn: "",
    replacesInstances: true,
    addsHooks: true,
    inVpc: true,
    topicArn: "any",
  };
  const statements = [generalStatements(eks), generalStatements({ ...eks, secretArn: "any" }), groupStatements(eks)];
  return {
    sam: actionsIn(JSON.stringify(template.Resources.Role)),
    cdk: actionsIn(JSON.stringify(statements)),
    terraform: actionsIn(read("terraform/role.tf").replace(/^\s*#.*/gm, "")),
  };
}
