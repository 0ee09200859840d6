locals {
  # A hook lasts 100 heartbeats at most, so these cover the longest drain_timeout (48h) and ready_timeout (8h).
  # They follow no setting: Terraform replaces a group whose initial_lifecycle_hook changes.
  terminate_hook = {
    name                 = "node-drainer-terminate"
    lifecycle_transition = "autoscaling:EC2_INSTANCE_TERMINATING"
    heartbeat_timeout    = 1800
  }
  launch_hook = {
    name                 = "node-drainer-launch"
    lifecycle_transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
    heartbeat_timeout    = 300
    default_result       = "CONTINUE"
  }
  hooks_by_default = {
    for result in ["CONTINUE", "ABANDON"] :
    result => concat([merge(local.terminate_hook, { default_result = result })], var.launch_gate ? [local.launch_hook] : [])
  }
  hooks = local.hooks_by_default[var.terminate_hook_default]

  answered_hooks   = "^(${replace(coalesce(local.settings.HOOK_NAMES, "node-drainer*"), ",", "|")})$"
  unanswered_hooks = [for hook in local.hooks : hook.name if !can(regex(replace(local.answered_hooks, "*", ".*"), hook.name))]
}

resource "aws_autoscaling_lifecycle_hook" "this" {
  for_each = {
    for pair in setproduct(keys(var.auto_scaling_groups), local.hooks) :
    "${pair[0]}/${pair[1].name}" => merge(pair[1], { group = var.auto_scaling_groups[pair[0]] })
  }

  autoscaling_group_name = each.value.group
  name                   = each.value.name
  lifecycle_transition   = each.value.lifecycle_transition
  heartbeat_timeout      = each.value.heartbeat_timeout
  default_result         = each.value.default_result

  depends_on = [aws_cloudwatch_event_target.this]

  lifecycle {
    precondition {
      condition     = !contains(local.unanswered_hooks, each.value.name)
      error_message = "hook_names leaves out ${each.value.name}, so nobody would answer that hook. Add \"node-drainer*\" to it."
    }
  }
}
