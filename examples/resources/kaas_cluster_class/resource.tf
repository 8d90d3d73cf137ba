variable "cloud_config" {
  type      = string
  sensitive = true
}

resource "kaas_cluster_class" "kubeadm" {
  name             = "kubeadm"
  namespace        = "kaas"
  create_namespace = true

  # One ClusterClass, its templates, and whatever else they need.
  manifests = [
    file("clusterclass.yaml"),
    file("templates.yaml"),
    {
      apiVersion = "v1"
      kind       = "Secret"
      metadata   = { name = "cloud-config" }
      stringData = { "clouds.yaml" = var.cloud_config }
    },
  ]

  # Changing the flavor makes a new template, rolls the workers and removes the old one.
  substitutions = { WORKER_FLAVOR = "m1.medium" }

  # The canaries go first. If they fail, the rest keep their machines.
  rollout = {
    waves = [
      { selector = { ring = "canary" }, soak = "10m" },
      { max_concurrent = 5 },
    ]
  }
  max_replaced_machines = { control_plane = 0, workers = 20 }
}
