list "kaas_cluster_class" "found" {
  provider = kaas

  config {
    namespace = "kaas"
  }
}
