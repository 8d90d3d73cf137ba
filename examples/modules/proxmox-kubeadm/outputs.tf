output "class" {
  description = "A tenant's `class`."
  value       = kaas_cluster_class.this.name
}

output "namespace" {
  description = "A tenant's `namespace`."
  value       = kaas_cluster_class.this.namespace
}
