variable "auto_scaling_groups" {
  description = "Existing groups to put the hooks on: their names, under keys of your choice. A new group takes the output lifecycle_hooks instead."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = length(distinct(values(var.auto_scaling_groups))) == length(var.auto_scaling_groups)
    error_message = "auto_scaling_groups names a group twice."
  }
}

variable "launch_gate" {
  description = "Also add the launch hook, which holds a new instance until its node is Ready. Warm pools need it."
  type        = bool
  default     = true
  nullable    = false
}

variable "terminate_hook_default" {
  description = "What the terminate hooks of auto_scaling_groups do if the function is down. A group that retains instances needs ABANDON. A new one takes the output retaining_lifecycle_hooks instead."
  type        = string
  default     = "CONTINUE"
  nullable    = false

  validation {
    condition     = contains(["CONTINUE", "ABANDON"], var.terminate_hook_default)
    error_message = "terminate_hook_default must be CONTINUE or ABANDON."
  }
}

variable "subnet_ids" {
  description = "Private subnets to run the function in, for a private cluster endpoint. By default it runs outside any VPC."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "security_group_ids" {
  description = "The function's security groups, needed with subnet_ids. The cluster must let them in on port 443."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "access_entry" {
  description = "Create the EKS access entry. Set it to false for a cluster that has only aws-auth."
  type        = bool
  default     = true
  nullable    = false
}

variable "function_name" {
  description = "By default node-drainer-CLUSTER. Needed when the cluster's name has more than 51 characters."
  type        = string
  default     = null

  validation {
    condition     = var.function_name == null || can(regex("^[0-9A-Za-z_-]{1,64}$", var.function_name))
    error_message = "function_name must be 1 to 64 letters, digits, hyphens and underscores."
  }
}

variable "log_retention_days" {
  description = "How long to keep the function's log."
  type        = number
  default     = 30
  nullable    = false
}

variable "memory_size" {
  description = "The function's memory in MB. Lambda gives it processor time in proportion."
  type        = number
  default     = 256
  nullable    = false

  validation {
    condition     = var.memory_size >= 256 && var.memory_size <= 10240 && floor(var.memory_size) == var.memory_size
    error_message = "memory_size must be a whole number from 256 to 10240."
  }
}

variable "bundle_path" {
  description = "The zip file that npm run build writes. By default dist/lambda.zip of the package or checkout that holds this module."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for every resource that takes them."
  type        = map(string)
  default     = {}
  nullable    = false
}
