locals {
  rules = {
    groups = {
      pattern = jsonencode({
        source = ["aws.autoscaling"]
        detail-type = [
          "EC2 Instance-terminate Lifecycle Action",
          "EC2 Instance-launch Lifecycle Action",
          "EC2 Instance Terminate Successful",
          "EC2 Auto Scaling Instance Refresh Started",
          "EC2 Auto Scaling Instance Refresh Succeeded",
          "EC2 Auto Scaling Instance Refresh Failed",
          "EC2 Auto Scaling Instance Refresh Cancelled",
          "EC2 Auto Scaling Instance Refresh Rollback Started",
          "EC2 Auto Scaling Instance Refresh Rollback Succeeded",
          "EC2 Auto Scaling Instance Refresh Rollback Failed",
        ]
      })
    }
    spot = {
      pattern = jsonencode({
        source      = ["aws.ec2"]
        detail-type = ["EC2 Spot Instance Interruption Warning", "EC2 Instance Rebalance Recommendation", "EC2 Capacity Reservation Instance Interruption Warning"]
      })
    }
    health = {
      pattern = jsonencode({
        source      = ["aws.health"]
        detail-type = ["AWS Health Event"]
        detail      = { service = ["EC2"], eventTypeCategory = ["scheduledChange"] }
      })
    }
    sweep = {
      schedule = "rate(1 minute)"
      input    = jsonencode({ action = "sweep" })
    }
  }
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each = local.rules

  name_prefix         = "${local.short_name}-${each.key}-"
  event_pattern       = lookup(each.value, "pattern", null)
  schedule_expression = lookup(each.value, "schedule", null)
  tags                = var.tags
}

resource "aws_lambda_permission" "this" {
  for_each = local.rules

  statement_id  = each.key
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.this.function_name
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.this[each.key].arn
}

resource "aws_cloudwatch_event_target" "this" {
  for_each = local.rules

  rule      = aws_cloudwatch_event_rule.this[each.key].name
  target_id = "node-drainer"
  arn       = aws_lambda_function.this.arn
  input     = lookup(each.value, "input", null)

  depends_on = [aws_lambda_permission.this, aws_lambda_function_event_invoke_config.this]
}
