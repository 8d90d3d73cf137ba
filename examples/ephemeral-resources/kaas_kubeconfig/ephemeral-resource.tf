# Read afresh in every plan and apply, and stored in neither.
ephemeral "kaas_kubeconfig" "one" {
  tenant = "kaas/cluster01"
}
