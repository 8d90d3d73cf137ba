locals {
  sizes = { control-plane = var.control_plane_size, worker = var.worker_size }

  machines = [for role, size in local.sizes : {
    apiVersion = "infrastructure.cluster.x-k8s.io/v1alpha2"
    kind       = "ProxmoxMachineTemplate"
    metadata   = { name = role }
    spec = { template = { spec = {
      sourceNode = var.image.node
      templateID = var.image.template_id
      full       = true
      numSockets = 1
      numCores   = size.cores
      memoryMiB  = size.memory_mib
      disks      = { bootVolume = { disk = var.image.boot_disk, sizeGb = size.disk_gb } }
      network    = { networkDevices = [{ name = "net0", bridge = var.network.bridge }] }
    } } }
  }]
}

resource "kaas_cluster_class" "this" {
  name             = var.name
  namespace        = var.namespace
  create_namespace = true

  manifests = concat(
    [
      templatefile("${path.module}/class.yaml.tftpl", {
        network  = var.network
        kube_vip = templatefile("${path.module}/kube-vip.yaml.tftpl", { image = var.kube_vip_image })
      }),
      templatefile("${path.module}/templates.yaml.tftpl", {
        network       = var.network
        allowed_nodes = var.allowed_nodes
        ssh_keys      = var.ssh_authorized_keys
      }),
    ],
    [for machine in local.machines : yamlencode(machine)],
  )

  depends_on = [kaas_capi_providers.this]
}
