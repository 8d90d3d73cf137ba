variable "name" {
  description = "Name of the class."
  type        = string
  default     = "proxmox-kubeadm"
}

variable "namespace" {
  description = "Namespace of the class and its tenants. It is created if it is missing."
  type        = string
  default     = "kaas"
}

variable "image" {
  description = "The VM template to clone. Its kubeadm must be the tenants' version, 1.29 or later."
  type = object({
    node        = string
    template_id = number
    boot_disk   = optional(string, "scsi0")
  })
}

variable "allowed_nodes" {
  description = "The Proxmox nodes that may run machines."
  type        = list(string)
}

variable "network" {
  description = "The IPv4 network that every tenant's machines join."
  type = object({
    gateway     = string
    dns_servers = list(string)
    prefix      = optional(number, 24)
    bridge      = optional(string, "vmbr0")
  })
}

variable "control_plane_size" {
  description = "Size of a control plane machine."
  type = object({
    cores      = optional(number, 2)
    memory_mib = optional(number, 4096)
    disk_gb    = optional(number, 40)
  })
  default = {}
}

variable "worker_size" {
  description = "Size of a worker."
  type = object({
    cores      = optional(number, 4)
    memory_mib = optional(number, 8192)
    disk_gb    = optional(number, 100)
  })
  default = {}
}

variable "ssh_authorized_keys" {
  description = "Public keys that may log in as root."
  type        = list(string)
  default     = []
}

variable "kube_vip_image" {
  description = "The image of kube-vip, which holds each tenant's API address."
  type        = string
  default     = "ghcr.io/kube-vip/kube-vip:v1.0.4"
}

variable "cluster_api" {
  description = "Set it, even to `{}`, to install cert-manager and Cluster API with the kubeadm, Proxmox and IPAM providers."
  type = object({
    version         = optional(string, "v1.13.4")
    proxmox_version = optional(string, "v0.9.0")
    ipam_version    = optional(string, "v1.1.0")
    # A folder or URL that holds `<label>/<version>/` for each provider, in place of GitHub.
    mirror = optional(string)
    # Set it to take over what `clusterctl init` installed.
    take_ownership = optional(bool, false)
    cert_manager = optional(object({
      repository = optional(string, "https://charts.jetstack.io")
      name       = optional(string, "cert-manager")
      version    = optional(string, "v1.21.1")
    }), {})
  })
  default = null
}

variable "proxmox_api" {
  description = "With `cluster_api`, how the Proxmox provider reaches Proxmox VE. It is stored in state."
  type        = object({ url = string, token = string, secret = string })
  sensitive   = true
  default     = null
}
