# In the provider's cluster: namespace/name
terraform import kaas_cni_release.cert_manager cert-manager/cert-manager

# In a tenant: tenant-namespace/tenant/namespace/name
terraform import kaas_cni_release.cilium kaas/cluster01/kube-system/cilium
