import { Stack, Token, Validations } from "aws-cdk-lib";
import { CfnPolicy, PolicyDocument, Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import type { Construct } from "constructs";
import { generalStatements, groupStatements, type Needs } from "./policy.ts";
import type { NodeDrainerProps } from "./props.ts";

export function addRole(scope: Construct, clusterName: string, logGroupArn: string, props: NodeDrainerProps): Role {
  const stack = Stack.of(scope);
  const { kubeconfigSecret: secret, notifyTopic: topic } = props;
  const needs: Needs = {
    arn: (service, resource) => stack.formatArn({ service, resource }),
    clusterName,
    logGroupArn,
    replacesInstances: props.replaceUnhealthyAfter !== undefined || props.onMaintenanceNotice === "replace",
    addsHooks: props.autoProtect === true,
    inVpc: props.vpc !== undefined,
    // Secrets Manager ends each ARN in six random characters.
    secretArn: secret && (secret.secretFullArn ?? `${secret.secretArn}-??????`),
    topicArn: topic?.topicArn,
  };

  const role = new Role(scope, "Role", {
    assumedBy: new ServicePrincipal("lambda.amazonaws.com"),
    description: `node-drainer for the cluster ${clusterName}`,
    inlinePolicies: { "node-drainer": PolicyDocument.fromJson({ Statement: generalStatements(needs) }) },
  });
  const groups = { Version: "2012-10-17", Statement: groupStatements(needs) };
  new CfnPolicy(role, "Groups", {
    policyName: "groups",
    roles: [role.roleName],
    // The cluster's name is part of a condition's key, and only text can hold a key that is computed at deployment.
    policyDocument: Token.isUnresolved(clusterName) ? stack.toJsonString(groups) : groups,
  });
  secret?.encryptionKey?.grantDecrypt(role);
  topic?.masterKey?.grant(role, "kms:Decrypt", "kms:GenerateDataKey");

  Validations.of(role).acknowledge({
    id: "AwsSolutions-IAM5",
    reason:
      "The Describe, List and network interface calls take no resource. Groups and rules are not known by name: " +
      "writes to groups are limited by this cluster's tags, and rules are only read.",
  });
  return role;
}
