# From a ClusterClass.
resource "kaas_tenant_cluster" "one" {
  name                   = "cluster01"
  namespace              = "kaas"
  class                  = "kubeadm"
  kubernetes_version     = "v1.33.1"
  control_plane_replicas = 3
  pod_cidrs              = ["10.244.0.0/16"]
  deletion_protection    = true

  workers = {
    cpu-node = { class = "default-worker", replicas = 2, order = 1, deletion = { node_drain_timeout = "10m" } }
    burst    = { class = "default-worker", min_replicas = 0, max_replicas = 10 }
  }

  variables        = { controlPlaneHost = "192.0.2.10", flavor = "m1.medium" }
  worker_variables = { burst = { flavor = "m1.large" } }
}

# From what `clusterctl generate cluster` prints, or from the template behind it.
resource "kaas_tenant_cluster" "two" {
  name      = "cluster02"
  namespace = "kaas"
  manifests = [file("cluster-template.yaml")]
  wait_for  = "machines"

  substitutions = {
    CLUSTER_NAME         = "cluster02"
    KUBERNETES_VERSION   = "v1.33.1"
    WORKER_MACHINE_COUNT = "2"
  }
}
