locals {
  clusters = merge(kaas_tenant_cluster.canary, kaas_tenant_cluster.early, kaas_tenant_cluster.main)
}

output "ids" {
  description = "Each cluster's id, as `tenant` takes it in kaas_cni_release."
  value       = { for name, cluster in local.clusters : name => cluster.id }
}

output "running_versions" {
  description = "The version that each cluster's control plane reports."
  value       = { for name, cluster in local.clusters : name => cluster.running_version }
}
