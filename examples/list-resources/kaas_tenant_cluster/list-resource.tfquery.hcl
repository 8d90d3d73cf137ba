list "kaas_tenant_cluster" "found" {
  provider = kaas

  config {
    class    = "kubeadm"
    selector = { ring = "canary" }
  }
}
