terraform {
  required_providers {
    kaas = { source = "terraform.local/kaas/kaas" }
  }
}

variable "kubeconfig" {
  description = "Kubeconfig of the management cluster. It needs nodes with a network, and nothing else."
  type        = string
  default     = "~/.kube/config"
}

variable "chart" {
  description = "A chart folder or archive to install in place of Cilium from its repository."
  type        = string
  default     = null
}

provider "kaas" {
  config_path = var.kubeconfig
}

resource "kaas_cluster_class" "kubeadm" {
  name             = "kubeadm"
  namespace        = "kaas"
  create_namespace = true
  manifests        = [file("${path.module}/clusterclass.yaml"), file("${path.module}/templates.yaml")]

  depends_on = [kaas_capi_providers.this]
}

resource "kaas_tenant_cluster" "one" {
  name                   = "cluster01"
  namespace              = "kaas"
  class                  = kaas_cluster_class.kubeadm.name
  kubernetes_version     = "v1.33.1"
  control_plane_replicas = 3
  workers                = { cpu-node = { class = "default-worker", replicas = 2 } }
  variables              = { controlPlaneHost = "192.0.2.10", ipV4Addresses = ["192.0.2.11-192.0.2.19"] }
}

resource "kaas_cni_release" "cilium" {
  tenant     = kaas_tenant_cluster.one.id
  name       = "cilium"
  namespace  = "kube-system"
  repository = var.chart == null ? "https://helm.cilium.io" : null
  chart      = coalesce(var.chart, "cilium")
  version    = var.chart == null ? "1.17.5" : null
  values     = { hubble = { relay = { enabled = true } } }

  # The apply ends only once pods on different nodes reach each other.
  network_check = {}
}

output "endpoint" {
  value = kaas_tenant_cluster.one.endpoint
}
