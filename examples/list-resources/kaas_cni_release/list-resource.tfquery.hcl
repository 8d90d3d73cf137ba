list "kaas_cni_release" "found" {
  provider = kaas

  config {
    tenant       = "kaas/cluster01"
    repositories = { cilium = "https://helm.cilium.io" }
  }
}
