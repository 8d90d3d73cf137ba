locals {
  rings = {
    for ring in ["canary", "early", "main"] :
    ring => { for name, cluster in var.clusters : name => cluster if cluster.ring == ring }
  }
}

# An update returns only when its cluster has rolled, so `depends_on` is all that a ring needs.
# Terraform cannot order the instances of one resource, so each ring has its own.
resource "kaas_tenant_cluster" "canary" {
  for_each = local.rings.canary

  name                   = each.key
  namespace              = var.namespace
  class                  = var.class
  kubernetes_version     = lookup(var.ring_versions, "canary", var.kubernetes_version)
  control_plane_replicas = each.value.control_plane_replicas
  workers                = each.value.workers
  variables              = var.variables
  labels                 = { ring = "canary" }
  deletion_protection    = var.deletion_protection
  timeouts               = { update = var.upgrade_timeout }
}

resource "kaas_tenant_cluster" "early" {
  for_each   = local.rings.early
  depends_on = [kaas_tenant_cluster.canary]

  name                   = each.key
  namespace              = var.namespace
  class                  = var.class
  kubernetes_version     = lookup(var.ring_versions, "early", var.kubernetes_version)
  control_plane_replicas = each.value.control_plane_replicas
  workers                = each.value.workers
  variables              = var.variables
  labels                 = { ring = "early" }
  deletion_protection    = var.deletion_protection
  timeouts               = { update = var.upgrade_timeout }
}

resource "kaas_tenant_cluster" "main" {
  for_each   = local.rings.main
  depends_on = [kaas_tenant_cluster.canary, kaas_tenant_cluster.early]

  name                   = each.key
  namespace              = var.namespace
  class                  = var.class
  kubernetes_version     = lookup(var.ring_versions, "main", var.kubernetes_version)
  control_plane_replicas = each.value.control_plane_replicas
  workers                = each.value.workers
  variables              = var.variables
  labels                 = { ring = "main" }
  deletion_protection    = var.deletion_protection
  timeouts               = { update = var.upgrade_timeout }
}
