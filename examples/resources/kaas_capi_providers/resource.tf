resource "kaas_cni_release" "cert_manager" {
  name             = "cert-manager"
  namespace        = "cert-manager"
  create_namespace = true
  repository       = "https://charts.jetstack.io"
  chart            = "cert-manager"
  version          = "v1.21.1"
  values           = { crds = { enabled = true } }
}

resource "kaas_capi_providers" "this" {
  core           = { version = "v1.13.4" }
  bootstrap      = { kubeadm = { version = "v1.13.4" } }
  control_plane  = { kubeadm = { version = "v1.13.4" } }
  infrastructure = { proxmox = { version = "v0.9.0", source = "./mirror/infrastructure-proxmox" } }
  ipam           = { in-cluster = { version = "v1.1.0" } }
  substitutions  = { CLUSTER_TOPOLOGY = "true" }

  depends_on = [kaas_cni_release.cert_manager]
}
