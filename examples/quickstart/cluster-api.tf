variable "install_cluster_api" {
  description = "Turn this off if the management cluster has Cluster API already."
  type        = bool
  default     = true
}

variable "providers_mirror" {
  description = "A folder or URL that holds `<label>/<version>/` for each provider, in place of GitHub."
  type        = string
  default     = null
}

variable "cert_manager_chart" {
  description = "A chart folder or archive to install in place of cert-manager from its repository."
  type        = string
  default     = null
}

locals {
  release = {
    for label in ["cluster-api", "bootstrap-kubeadm", "control-plane-kubeadm", "infrastructure-docker"] :
    label => { version = "v1.13.4", source = var.providers_mirror == null ? null : "${var.providers_mirror}/${label}" }
  }
}

resource "kaas_cni_release" "cert_manager" {
  count            = var.install_cluster_api ? 1 : 0
  name             = "cert-manager"
  namespace        = "cert-manager"
  create_namespace = true
  repository       = var.cert_manager_chart == null ? "https://charts.jetstack.io" : null
  chart            = coalesce(var.cert_manager_chart, "cert-manager")
  version          = var.cert_manager_chart == null ? "v1.21.1" : null
  values           = { crds = { enabled = true } }
}

resource "kaas_capi_providers" "this" {
  count         = var.install_cluster_api ? 1 : 0
  core          = local.release["cluster-api"]
  bootstrap     = { kubeadm = local.release["bootstrap-kubeadm"] }
  control_plane = { kubeadm = local.release["control-plane-kubeadm"] }
  # It serves the Dev kinds in templates.yaml. Put your own infrastructure in its place.
  infrastructure = { docker = local.release["infrastructure-docker"] }
  substitutions  = { CLUSTER_TOPOLOGY = "true" }

  depends_on = [kaas_cni_release.cert_manager]
}
