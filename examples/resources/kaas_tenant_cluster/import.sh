# The id is namespace/name. An import replaces no machine unless the configuration differs.
terraform import kaas_tenant_cluster.one kaas/cluster01
