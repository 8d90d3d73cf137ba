variable "cluster_name" {
  description = "The management cluster's name, which appears in the names of its load balancers."
  type        = string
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

variable "orc_manifest" {
  description = "The text of `install.yaml` from a release of ORC, which publishes no chart."
  type        = string
}

variable "charts" {
  description = "Where each chart comes from. Override any part, to upgrade or to use a mirror."
  type = object({
    local_path = optional(object({
      repository = optional(string, "oci://ghcr.io/rancher/local-path-provisioner/charts")
      name       = optional(string, "local-path-provisioner")
      version    = optional(string, "0.0.37")
    }), {})
    cloud_controller = optional(object({
      repository = optional(string, "https://kubernetes.github.io/cloud-provider-openstack")
      name       = optional(string, "openstack-cloud-controller-manager")
      version    = optional(string, "2.36.0")
    }), {})
    cert_manager = optional(object({
      repository = optional(string, "https://charts.jetstack.io")
      name       = optional(string, "cert-manager")
      version    = optional(string, "v1.21.1")
    }), {})
    kamaji = optional(object({
      repository = optional(string, "https://clastix.github.io/charts")
      name       = optional(string, "kamaji")
      version    = optional(string, "0.0.0+latest")
    }), {})
  })
  default = {}
}

variable "kamaji_image_tag" {
  description = "The release of Kamaji. Its public chart is republished under one version, and would follow `latest`."
  type        = string
  default     = "26.8.2-edge"
}

variable "cluster_api" {
  description = "Set it, even to `{}`, to install Cluster API with the Kamaji and OpenStack providers."
  type = object({
    version           = optional(string, "v1.13.4")
    kamaji_version    = optional(string, "v0.20.0")
    openstack_version = optional(string, "v0.14.7")
    # A folder or URL that holds `<label>/<version>/` for each provider, in place of GitHub.
    mirror = optional(string)
    # Set it to take over what `clusterctl init` installed.
    take_ownership = optional(bool, false)
  })
  default = null
}
