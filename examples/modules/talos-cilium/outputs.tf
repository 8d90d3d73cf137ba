output "cilium_version" {
  description = "The installed version of Cilium's chart."
  value       = kaas_cni_release.cilium.chart_version
}

output "storage_class" {
  description = "The storage class, once its driver runs. Null without `cephfs`."
  value       = one(kaas_cni_release.cephfs[*].values.storageClass.name)
}
