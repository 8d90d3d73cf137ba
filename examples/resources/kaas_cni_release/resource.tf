variable "kubeconfig" {
  type      = string
  sensitive = true
}

# Cilium in a Cluster API tenant, with an address pool whose CRD the operator creates.
resource "kaas_cni_release" "cilium" {
  tenant     = "kaas/cluster01"
  name       = "cilium"
  namespace  = "kube-system"
  repository = "https://helm.cilium.io"
  chart      = "cilium"
  version    = "1.17.5"
  preset     = "kubeadm"
  values     = { kubeProxyReplacement = true }

  manifests = [{
    apiVersion = "cilium.io/v2alpha1"
    kind       = "CiliumLoadBalancerIPPool"
    metadata   = { name = "default" }
    spec       = { blocks = [{ cidr = "192.0.2.128/28" }] }
  }]
}

# Plain manifests in any other cluster, in place of `kubectl apply -f`.
resource "kaas_cni_release" "calico" {
  kubernetes = { config_raw = var.kubeconfig }
  name       = "calico"
  namespace  = "kube-system"
  manifests  = [file("calico.yaml")]
}
