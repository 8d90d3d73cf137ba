locals {
  source = {
    for label in ["cluster-api", "bootstrap-kubeadm", "control-plane-kamaji", "infrastructure-openstack"] :
    label => try("${var.cluster_api.mirror}/${label}", null)
  }
}

resource "kaas_capi_providers" "this" {
  count          = var.cluster_api == null ? 0 : 1
  core           = { version = var.cluster_api.version, source = local.source["cluster-api"] }
  bootstrap      = { kubeadm = { version = var.cluster_api.version, source = local.source["bootstrap-kubeadm"] } }
  control_plane  = { kamaji = { version = var.cluster_api.kamaji_version, source = local.source["control-plane-kamaji"] } }
  infrastructure = { openstack = { version = var.cluster_api.openstack_version, source = local.source["infrastructure-openstack"] } }
  substitutions  = { CLUSTER_TOPOLOGY = "true" }
  take_ownership = var.cluster_api.take_ownership

  depends_on = [kaas_cni_release.orc]
}
