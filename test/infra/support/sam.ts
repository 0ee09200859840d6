import { join } from "node:path";
import { pascalCase } from "./cases.ts";
import { createStack } from "./cloudformation.ts";
import { attempt, root, run } from "./tools.ts";

export const templatePath = join(root, "infra/sam/template.yaml");

export function parametersOf({
  settings,
  groups,
  launchGate,
  inVpc,
  functionName,
  logRetentionDays,
  memorySize,
  ...options
}) {
  return {
    ...Object.fromEntries(Object.entries(settings).map(([name, value]) => [pascalCase(name), value])),
    AutoScalingGroups: groups.join(","),
    LaunchGate: launchGate?.toString(),
    TerminateHookDefault: options.terminateHookDefault,
    FunctionName: functionName,
    LogRetentionDays: logRetentionDays,
    MemorySize: memorySize,
    PermissionsBoundary: options.permissionsBoundary,
    RoleArn: options.roleArn,
    LogKmsKeyId: options.logKmsKeyId,
    CreateAlarms: options.monitoring?.toString(),
    CreateDashboard: options.monitoring?.toString(),
    ...(inVpc && { SubnetIds: "subnet-0123456789abcdef0", SecurityGroupIds: "sg-0123456789abcdef0" }),
  };
}

/** cfn-lint's findings. Its launcher in conda-forge is broken, hence the call by module. */
export async function lint(tools: string, path: string, ...options: string[]) {
  const args = ["-I", "-c", "from cfnlint.runner import main; main()", "--format", "json", "--template", path];
  const { stdout, output } = await attempt(join(tools, "bin/python"), [...args, ...options]);
  if (!stdout.startsWith("[")) throw new Error(`cfn-lint did not run:\n${output}`);
  return JSON.parse(stdout).map(({ Rule, Message }) => `${Rule.Id} ${Message}`);
}

/** One stack for each `{ parameters, region }`, through the real SAM translator. */
export async function deployWithSam(tools: string, deployments) {
  const script = join(root, "test/infra/support/transform.py");
  const input = JSON.stringify(deployments);
  const env = { AWS_DEFAULT_REGION: process.env.AWS_REGION };
  const templates = JSON.parse(await run(join(tools, "bin/python"), ["-I", script, templatePath], { input, env }));
  return templates.map((template, index) => createStack(template, deployments[index]));
}
