import { ArnFormat, RemovalPolicy, Stack } from "aws-cdk-lib";
import { PolicyStatement, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { LogGroup, RetentionDays } from "aws-cdk-lib/aws-logs";
import type { Construct } from "constructs";
import type { NodeDrainerProps } from "./props.ts";

export function addLogGroup(scope: Construct, functionName: string | undefined, props: NodeDrainerProps): LogGroup {
  const stack = Stack.of(scope);
  const logGroupName = functionName && `/aws/lambda/${functionName}`;
  // By name, since a key that refers to the log group could not be made before it.
  const arn = stack.formatArn({
    service: "logs",
    resource: "log-group",
    resourceName: logGroupName ?? "*",
    arnFormat: ArnFormat.COLON_RESOURCE_NAME,
  });
  props.logKmsKey?.addToResourcePolicy(
    new PolicyStatement({
      principals: [ServicePrincipal.fromStaticServicePrincipleName(`logs.${stack.region}.${stack.urlSuffix}`)],
      actions: ["kms:Encrypt", "kms:Decrypt", "kms:ReEncrypt*", "kms:GenerateDataKey*", "kms:Describe*"],
      resources: ["*"],
      conditions: { ArnLike: { "kms:EncryptionContext:aws:logs:arn": arn } },
    }),
  );
  return new LogGroup(scope, "Log", {
    logGroupName,
    retention: props.logRetention ?? RetentionDays.ONE_MONTH,
    encryptionKey: props.logKmsKey,
    removalPolicy: RemovalPolicy.DESTROY,
  });
}
