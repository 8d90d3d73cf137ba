resource "kaas_cluster_class" "this" {
  name      = var.name
  namespace = var.namespace

  manifests = [templatefile("${path.module}/class.yaml.tftpl", {
    identity      = var.identity
    network       = var.network
    control_plane = var.control_plane
    workers       = var.workers
  })]
}

resource "kaas_tenant_cluster" "this" {
  name                   = var.name
  namespace              = var.namespace
  class                  = kaas_cluster_class.this.name
  kubernetes_version     = var.kubernetes_version
  control_plane_replicas = var.control_plane.replicas
  pod_cidrs              = [var.pod_cidr]
  service_cidrs          = [var.service_cidr]

  workers = {
    general = {
      class          = "default-worker"
      replicas       = var.workers.replicas
      failure_domain = var.workers.availability_zone
    }
  }
}

resource "kaas_cni_release" "calico" {
  tenant           = kaas_tenant_cluster.this.id
  name             = "calico"
  namespace        = "tigera-operator"
  create_namespace = true
  repository       = var.charts.calico.repository
  chart            = var.charts.calico.name
  version          = var.charts.calico.version

  values = {
    installation = {
      calicoNetwork = {
        bgp     = "Enabled"
        ipPools = [{ cidr = var.pod_cidr, encapsulation = "IPIP" }]
      }
    }
  }

  network_check = var.network_check

  # The wait includes the workers' boot.
  timeouts = { create = "20m" }
  # The tenant is destroyed with this module, and its drain needs the network until the end.
  keep_on_destroy = true
}

resource "kaas_cni_release" "cloud_controller" {
  tenant     = kaas_tenant_cluster.this.id
  name       = "openstack-ccm"
  namespace  = "kube-system"
  repository = var.charts.cloud_controller.repository
  chart      = var.charts.cloud_controller.name
  version    = var.charts.cloud_controller.version

  values = {
    cluster = { name = "${var.namespace}-${var.name}" }
    # Calico carries the routes.
    enabledControllers = ["cloud-node", "cloud-node-lifecycle", "service"]
    # The tenant has no control plane nodes, so this runs on workers that it has yet to initialise.
    nodeSelector = null
    tolerations  = [{ operator = "Exists", effect = "NoSchedule" }]

    cloudConfig = {
      global = {
        auth-url                  = var.cloud.auth_url
        region                    = var.cloud.region
        application-credential-id = var.cloud.credential_id
      }
      loadBalancer = { for id in compact([var.cloud.floating_network_id]) : "floating-network-id" => id }
    }
  }

  set_wo = [{
    name = "cloudConfig.global.application-credential-secret"
    type = "string"
    # Commas, braces and backslashes are syntax to Helm's --set.
    value = replace(var.cloud_credential_secret, "/[,{\\\\]/", "\\$0")
  }]
  set_wo_revision = var.cloud.secret_revision

  keep_on_destroy = true
  depends_on      = [kaas_cni_release.calico]
}
