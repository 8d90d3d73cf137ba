locals {
  source = {
    for label in ["cluster-api", "bootstrap-kubeadm", "control-plane-kubeadm", "infrastructure-proxmox", "ipam-in-cluster"] :
    label => try("${var.cluster_api.mirror}/${label}", null)
  }
}

resource "kaas_cni_release" "cert_manager" {
  count            = var.cluster_api == null ? 0 : 1
  name             = "cert-manager"
  namespace        = "cert-manager"
  create_namespace = true
  repository       = var.cluster_api.cert_manager.repository
  chart            = var.cluster_api.cert_manager.name
  version          = var.cluster_api.cert_manager.version
  values           = { crds = { enabled = true } }
}

resource "kaas_capi_providers" "this" {
  count          = var.cluster_api == null ? 0 : 1
  core           = { version = var.cluster_api.version, source = local.source["cluster-api"] }
  bootstrap      = { kubeadm = { version = var.cluster_api.version, source = local.source["bootstrap-kubeadm"] } }
  control_plane  = { kubeadm = { version = var.cluster_api.version, source = local.source["control-plane-kubeadm"] } }
  infrastructure = { proxmox = { version = var.cluster_api.proxmox_version, source = local.source["infrastructure-proxmox"] } }
  ipam           = { in-cluster = { version = var.cluster_api.ipam_version, source = local.source["ipam-in-cluster"] } }
  take_ownership = var.cluster_api.take_ownership

  substitutions = merge(
    { CLUSTER_TOPOLOGY = "true" },
    var.proxmox_api == null ? {} : { for key, value in var.proxmox_api : "PROXMOX_${upper(key)}" => value },
  )

  depends_on = [kaas_cni_release.cert_manager]
}
