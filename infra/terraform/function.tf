data "aws_partition" "this" {}
data "aws_region" "this" {}
data "aws_caller_identity" "this" {}

locals {
  # A kOps cluster's name has dots, which a function's may not.
  name = coalesce(var.function_name, "node-drainer-${replace(var.cluster_name, ".", "-")}")
  # For roles and rules, whose prefixes may have 38 characters.
  short_name = substr(local.name, 0, 30)
  bundle     = coalesce(var.bundle_path, "${path.module}/../../dist/lambda.zip")
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/lambda/${local.name}"
  retention_in_days = var.log_retention_days
  kms_key_id        = var.log_kms_key_id
  tags              = var.tags

  lifecycle {
    precondition {
      condition     = length(local.name) <= 64
      error_message = "${local.name} is longer than the 64 characters that a function's name may have. Set function_name."
    }
  }
}

resource "aws_eks_access_entry" "this" {
  count = var.access_entry ? (var.kubeconfig_secret == null ? 1 : 0) : 0

  cluster_name      = var.cluster_name
  principal_arn     = local.role_arn
  type              = "STANDARD"
  kubernetes_groups = ["node-drainer"]
  tags              = var.tags
}

resource "aws_lambda_function" "this" {
  function_name    = local.name
  description      = "Drains the nodes of the cluster ${var.cluster_name}"
  filename         = local.bundle
  source_code_hash = fileexists(local.bundle) ? filebase64sha256(local.bundle) : null
  handler          = "index.handler"
  runtime          = "nodejs24.x"
  architectures    = ["arm64"]
  memory_size      = var.memory_size
  timeout          = 900
  role             = local.role_arn
  tags             = var.tags

  environment {
    variables = { for name, value in local.settings : name => value == null ? "" : tostring(value) }
  }

  dynamic "vpc_config" {
    for_each = length(var.subnet_ids) > 0 ? [true] : []
    content {
      subnet_ids         = var.subnet_ids
      security_group_ids = var.security_group_ids
    }
  }

  depends_on = [aws_cloudwatch_log_group.this, aws_iam_role_policy.this, aws_eks_access_entry.this]

  lifecycle {
    precondition {
      condition     = fileexists(local.bundle)
      error_message = var.bundle_path == null ? "The function is not built yet. Run: npm ci --prefix ${dirname(dirname(path.module))}" : "There is no file at bundle_path, ${local.bundle}."
    }
    precondition {
      condition     = local.creates_role == (var.role_arn == null)
      error_message = "create_role must be false with role_arn, and true without it."
    }
    precondition {
      condition     = local.creates_role || var.permissions_boundary == null
      error_message = "permissions_boundary is for the role that this module makes. With role_arn, set it on that role."
    }
    precondition {
      condition     = (length(var.subnet_ids) > 0) == (length(var.security_group_ids) > 0)
      error_message = "Give subnet_ids and security_group_ids together, or neither."
    }
    precondition {
      condition     = try(split(":", var.notify_topic_arn)[3] == data.aws_region.this.region, true)
      error_message = "notify_topic_arn must be in ${data.aws_region.this.region}: the function and its alarms cannot publish to another region."
    }
  }
}

# One retry, for a Spot warning. The sweep makes up for older events, so they must not pile up for hours.
resource "aws_lambda_function_event_invoke_config" "this" {
  function_name                = aws_lambda_function.this.function_name
  maximum_retry_attempts       = 1
  maximum_event_age_in_seconds = 300
}
