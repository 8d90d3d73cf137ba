# This puts the tenant's admin key in state. Prefer the ephemeral resource.
data "kaas_kubeconfig" "one" {
  tenant = "kaas/cluster01"
}

output "kubeconfig" {
  value     = data.kaas_kubeconfig.one.raw
  sensitive = true
}
