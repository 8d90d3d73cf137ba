output "tenant" {
  description = "The `tenant` of further releases, which then wait for Calico and the cloud controller."
  value       = kaas_tenant_cluster.this.id
  depends_on  = [kaas_cni_release.cloud_controller]
}

output "endpoint" {
  description = "The tenant's API address."
  value       = kaas_tenant_cluster.this.endpoint
}
