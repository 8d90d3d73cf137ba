locals {
  has_pool = length(var.load_balancer_cidrs) > 0

  # Cilium's operator creates these kinds once it runs. The release waits for that.
  pool = [
    yamlencode({
      apiVersion = "cilium.io/v2alpha1"
      kind       = "CiliumLoadBalancerIPPool"
      metadata   = { name = "default" }
      spec       = { blocks = [for cidr in var.load_balancer_cidrs : { cidr = cidr }] }
    }),
    yamlencode({
      apiVersion = "cilium.io/v2alpha1"
      kind       = "CiliumL2AnnouncementPolicy"
      metadata   = { name = "default" }
      spec       = { loadBalancerIPs = true }
    }),
  ]
}

resource "kaas_cni_release" "cilium" {
  kubernetes = { config_raw = var.kubeconfig_raw }
  name       = "cilium"
  namespace  = "kube-system"
  repository = var.charts.cilium.repository
  chart      = var.charts.cilium.name
  version    = var.charts.cilium.version
  preset     = "talos"
  values     = [{ l2announcements = { enabled = local.has_pool } }, var.cilium_values]
  manifests  = local.has_pool ? local.pool : null

  network_check = var.network_check

  # Talos hands out a kubeconfig minutes before its API server answers.
  timeouts = { create = "15m" }
}

resource "kaas_cni_release" "cephfs" {
  count = var.cephfs == null ? 0 : 1

  kubernetes       = { config_raw = var.kubeconfig_raw }
  name             = "ceph-csi-cephfs"
  namespace        = "ceph-csi-cephfs"
  create_namespace = true
  repository       = var.charts.cephfs.repository
  chart            = var.charts.cephfs.name
  version          = var.charts.cephfs.version

  # Talos enforces the baseline pod security level, which refuses the node plugin.
  manifests = [{
    apiVersion = "v1"
    kind       = "Namespace"
    metadata = {
      name   = "ceph-csi-cephfs"
      labels = { "pod-security.kubernetes.io/enforce" = "privileged" }
    }
  }]

  values = {
    csiConfig = [{
      clusterID = var.cephfs.cluster_id
      monitors  = var.cephfs.monitors
      cephFS    = { subvolumeGroup = var.cephfs.subvolume_group }
    }]
    storageClass = {
      create    = true
      name      = "cephfs"
      clusterID = var.cephfs.cluster_id
      fsName    = var.cephfs.file_system
    }
    secret = { create = true, userID = var.cephfs.user }
  }

  set_wo          = [{ name = "secret.userKey", value = var.cephfs_key, type = "string" }]
  set_wo_revision = var.cephfs.key_revision

  depends_on = [kaas_cni_release.cilium]
}
