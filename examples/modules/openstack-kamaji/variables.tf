variable "name" {
  description = "Name of the tenant, and of its class."
  type        = string
}

variable "namespace" {
  description = "Namespace in the management cluster. It already holds `identity.secret`."
  type        = string
}

variable "kubernetes_version" {
  description = "Such as v1.33.1. The workers' image must match it."
  type        = string
}

variable "identity" {
  description = "The Secret whose `clouds.yaml` Cluster API uses, and the cloud in it."
  type = object({
    secret = string
    cloud  = optional(string, "openstack")
  })
}

variable "network" {
  description = "The existing network and subnet that the workers join."
  type = object({
    id        = string
    subnet_id = string
  })
}

variable "control_plane" {
  description = "The control plane's pods and its LoadBalancer Service, in the management cluster."
  type = object({
    replicas            = optional(number, 2)
    data_store          = optional(string, "default")
    service_annotations = optional(map(string), {})
  })
  default = {}
}

variable "workers" {
  description = "The workers, which boot from a Cinder volume."
  type = object({
    flavor            = string
    image             = string
    replicas          = optional(number, 2)
    volume_gib        = optional(number, 50)
    volume_type       = optional(string)
    ssh_key_name      = optional(string)
    availability_zone = optional(string)
  })
}

variable "pod_cidr" {
  description = "Addresses for pods."
  type        = string
  default     = "10.244.0.0/16"
}

variable "service_cidr" {
  description = "Addresses for Services."
  type        = string
  default     = "10.96.0.0/16"
}

variable "cloud" {
  description = "How the cloud controller reaches OpenStack, with an application credential."
  type = object({
    auth_url            = string
    region              = string
    credential_id       = string
    floating_network_id = optional(string)
    # Raise it to send a new `cloud_credential_secret`, which Terraform does not remember.
    secret_revision = optional(number, 1)
  })
}

variable "cloud_credential_secret" {
  description = "The application credential's secret. It reaches neither state nor a saved plan."
  type        = string
  sensitive   = true
  ephemeral   = true
}

variable "charts" {
  description = "Where each chart comes from. Override any part, to upgrade or to use a mirror."
  type = object({
    calico = optional(object({
      repository = optional(string, "https://docs.tigera.io/calico/charts")
      name       = optional(string, "tigera-operator")
      version    = optional(string, "v3.31.7")
    }), {})
    cloud_controller = optional(object({
      repository = optional(string, "https://kubernetes.github.io/cloud-provider-openstack")
      name       = optional(string, "openstack-cloud-controller-manager")
      version    = optional(string, "2.36.0")
    }), {})
  })
  default = {}
}

variable "network_check" {
  description = "The `network_check` of Calico's release, which proves that packets flow. Null turns it off."
  type = object({
    image     = optional(string)
    namespace = optional(string)
    nodes     = optional(number)
    timeout   = optional(string)
  })
  default = {}
}
