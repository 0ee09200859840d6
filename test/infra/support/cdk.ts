import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { App, CfnOutput, Duration, SecretValue, Stack } from "aws-cdk-lib";
import { AutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import { SecurityGroup, Vpc } from "aws-cdk-lib/aws-ec2";
import { ManagedPolicy, Role } from "aws-cdk-lib/aws-iam";
import { Key } from "aws-cdk-lib/aws-kms";
import { Secret } from "aws-cdk-lib/aws-secretsmanager";
import { Topic } from "aws-cdk-lib/aws-sns";
import { buildConstruct } from "../../../esbuild.config.mjs";
import { readSettings } from "../../../src/config/settings.ts";
import { createStack } from "./cloudformation.ts";
import { root } from "./tools.ts";

/** Builds the construct into `directory`, laid out as the package is. package.test.ts has the real bundle. */
export async function loadConstruct(directory: string) {
  mkdirSync(join(directory, "dist/lambda"), { recursive: true });
  writeFileSync(join(directory, "dist/lambda/index.mjs"), "");
  for (const shared of ["node_modules", "infra"]) symlinkSync(join(root, shared), join(directory, shared));
  await buildConstruct(join(directory, "dist/cdk"));
  return createRequire(import.meta.url)(join(directory, "dist/cdk/index.js")).NodeDrainer;
}

export const newStack = (directory: string, props = {}) =>
  new Stack(new App({ outdir: mkdtempSync(join(directory, "out-")) }), "Test", props);

export const templateOf = (stack: Stack) => App.of(stack).synth().getStackArtifact(stack.artifactId).template;

export const synthesise = (stack: Stack, region?: string) => createStack(templateOf(stack), { region });

export const existingVpc = (stack: Stack) =>
  Vpc.fromVpcAttributes(stack, "Vpc", {
    vpcId: "vpc-0123456789abcdef0",
    availabilityZones: ["eu-west-1a"],
    privateSubnetIds: ["subnet-0123456789abcdef0"],
    privateSubnetRouteTableIds: ["rtb-0123456789abcdef0"],
  });

/** Builds one of the cases into the stack. A setting that the case leaves out is left out of the props. */
export function addCase(stack: Stack, NodeDrainer, { settings, groups, inVpc, ...options }) {
  const defaults = readSettings({ CLUSTER_NAME: "other" });
  const given = Object.entries(readSettings(settings)).filter(([name, value]) => `${value}` !== `${defaults[name]}`);
  const {
    kubeconfigSecret: secret,
    notifyTopicArn,
    notifyWebhookUrl,
    notifyWebhookSecret,
    ...plain
  } = Object.fromEntries(given);
  for (const name of Object.keys(plain).filter((name) => /^(?!on).*(Timeout|After)$/.test(name))) {
    plain[name] = Duration.millis(plain[name]);
  }
  const importSecret = (id: string, name?: string) =>
    name && (name.startsWith("arn:") ? Secret.fromSecretCompleteArn : Secret.fromSecretNameV2)(stack, id, name);
  const { permissionsBoundary: boundary, roleArn, logKmsKeyId } = options;
  const drainer = new NodeDrainer(stack, "Drainer", {
    ...plain,
    kubeconfigSecret: importSecret("Secret", secret),
    notifyWebhookSecret: importSecret("Webhook", notifyWebhookSecret),
    notifyTopic: notifyTopicArn && Topic.fromTopicArn(stack, "Topic", notifyTopicArn),
    notifyWebhookUrl: notifyWebhookUrl && SecretValue.unsafePlainText(notifyWebhookUrl),
    launchGate: options.launchGate,
    terminateHookDefault: options.terminateHookDefault,
    functionName: options.functionName,
    logRetention: options.logRetentionDays,
    memorySize: options.memorySize,
    permissionsBoundary: boundary && ManagedPolicy.fromManagedPolicyArn(stack, "Boundary", boundary),
    role: roleArn && Role.fromRoleArn(stack, "Own", roleArn),
    logKmsKey: logKmsKeyId && Key.fromKeyArn(stack, "LogKey", logKmsKeyId),
    createAlarms: options.monitoring,
    createDashboard: options.monitoring,
    ...(inVpc && {
      vpc: existingVpc(stack),
      securityGroups: [SecurityGroup.fromSecurityGroupId(stack, "Group", "sg-0123456789abcdef0")],
    }),
  });
  if (!roleArn) new CfnOutput(stack, "RolePolicy", { value: drainer.rolePolicy });
  for (const name of groups) drainer.protect(AutoScalingGroup.fromAutoScalingGroupName(stack, name, name));
  return stack;
}
