data "kaas_chart_template" "cilium" {
  name         = "cilium"
  namespace    = "kube-system"
  repository   = "https://helm.cilium.io"
  chart        = "cilium"
  version      = "1.17.5"
  kube_version = "v1.33.1"
  preset       = "talos"

  # Without this, the manifest holds new certificates at every plan.
  values = { hubble = { tls = { auto = { method = "cronJob" } } } }
}

output "talos_patch" {
  sensitive = true
  value = yamlencode({
    cluster = { inlineManifests = [{ name = "cilium", contents = data.kaas_chart_template.cilium.manifest }] }
  })
}
