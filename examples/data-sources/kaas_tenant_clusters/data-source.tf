data "kaas_tenant_clusters" "production" {
  class    = "kubeadm"
  selector = { ring = "production" }
}

output "lagging" {
  value = [for id, cluster in data.kaas_tenant_clusters.production.clusters : id if !cluster.up_to_date]
}
