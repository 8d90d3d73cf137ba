variable "kubeconfig_raw" {
  description = "The cluster's kubeconfig: `kubeconfig_raw` of a talos_cluster_kubeconfig."
  type        = string
  sensitive   = true
}

variable "cilium_values" {
  description = "Values for Cilium, laid over the Talos preset."
  type        = any
  default     = {}
}

variable "load_balancer_cidrs" {
  description = "Addresses for Services of type LoadBalancer, announced by ARP. Empty means no pool."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for cidr in var.load_balancer_cidrs : can(cidrhost(cidr, 0))])
    error_message = "Each entry must be a CIDR, such as 192.0.2.128/27."
  }
}

variable "cephfs" {
  description = "The Ceph file system behind the storage class `cephfs`. Null installs no driver."
  type = object({
    cluster_id      = string
    monitors        = list(string)
    file_system     = string
    user            = string
    subvolume_group = optional(string, "csi")
    # Raise it to send a new `cephfs_key`, which Terraform does not remember.
    key_revision = optional(number, 1)
  })
  default = null
}

variable "cephfs_key" {
  description = "The Ceph user's key. It reaches neither state nor a saved plan."
  type        = string
  sensitive   = true
  ephemeral   = true
  default     = null

  validation {
    condition     = var.cephfs == null || var.cephfs_key != null
    error_message = "`cephfs` needs a key, at plan and at apply."
  }
}

variable "charts" {
  description = "Where each chart comes from. Override any part, to upgrade or to use a mirror."
  type = object({
    cilium = optional(object({
      repository = optional(string, "https://helm.cilium.io")
      name       = optional(string, "cilium")
      version    = optional(string, "1.17.5")
    }), {})
    cephfs = optional(object({
      repository = optional(string, "https://ceph.github.io/csi-charts")
      name       = optional(string, "ceph-csi-cephfs")
      version    = optional(string, "3.14.0")
    }), {})
  })
  default = {}
}

variable "network_check" {
  description = "The `network_check` of Cilium's release, which proves that packets flow. Null turns it off."
  type = object({
    image     = optional(string)
    namespace = optional(string)
    nodes     = optional(number)
    timeout   = optional(string)
  })
  default = {}
}
