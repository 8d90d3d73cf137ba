# The id is namespace/name. Templates keep their names until their content changes.
terraform import kaas_cluster_class.kubeadm kaas/kubeadm
