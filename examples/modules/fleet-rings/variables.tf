variable "namespace" {
  description = "Namespace of the class and the clusters."
  type        = string
}

variable "class" {
  description = "Name of the ClusterClass."
  type        = string
}

variable "kubernetes_version" {
  description = "Version for every ring that `ring_versions` does not name."
  type        = string
}

variable "ring_versions" {
  description = "Versions for single rings, to let one run ahead for days."
  type        = map(string)
  default     = {}

  validation {
    condition     = length(setsubtract(keys(var.ring_versions), ["canary", "early", "main"])) == 0
    error_message = "The rings are canary, early and main."
  }
}

variable "clusters" {
  description = "The clusters by name, each with its ring."
  type = map(object({
    ring                   = string
    control_plane_replicas = optional(number, 3)
    workers                = map(object({ class = string, replicas = number }))
  }))

  validation {
    condition     = alltrue([for cluster in var.clusters : contains(["canary", "early", "main"], cluster.ring)])
    error_message = "The rings are canary, early and main."
  }
}

variable "variables" {
  description = "Values for the class's variables."
  type        = any
  default     = null
}

variable "upgrade_timeout" {
  description = "How long one cluster may take to upgrade."
  type        = string
  default     = "2h"
}

variable "deletion_protection" {
  description = "Refuse to delete a cluster. This also stops a change of ring that has no `moved` block."
  type        = bool
  default     = true
}
