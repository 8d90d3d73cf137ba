# Kamaji's etcd needs volumes.
resource "kaas_cni_release" "local_path" {
  name             = "local-path-provisioner"
  namespace        = "local-path-storage"
  create_namespace = true
  repository       = var.charts.local_path.repository
  chart            = var.charts.local_path.name
  version          = var.charts.local_path.version
  values           = { storageClass = { name = "local-path", defaultClass = true } }
}

# Each hosted control plane needs a load balancer.
resource "kaas_cni_release" "cloud_controller" {
  name       = "openstack-ccm"
  namespace  = "kube-system"
  repository = var.charts.cloud_controller.repository
  chart      = var.charts.cloud_controller.name
  version    = var.charts.cloud_controller.version

  values = {
    cluster            = { name = var.cluster_name }
    enabledControllers = ["cloud-node", "cloud-node-lifecycle", "service"]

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

  depends_on = [kaas_cni_release.local_path]
}

# Kamaji's webhooks need certificates, and so do Cluster API's.
resource "kaas_cni_release" "cert_manager" {
  name             = "cert-manager"
  namespace        = "cert-manager"
  create_namespace = true
  repository       = var.charts.cert_manager.repository
  chart            = var.charts.cert_manager.name
  version          = var.charts.cert_manager.version
  values           = { crds = { enabled = true } }

  depends_on = [kaas_cni_release.cloud_controller]
}

resource "kaas_cni_release" "kamaji" {
  name             = "kamaji"
  namespace        = "kamaji-system"
  create_namespace = true
  repository       = var.charts.kamaji.repository
  chart            = var.charts.kamaji.name
  version          = var.charts.kamaji.version
  values           = { image = { tag = var.kamaji_image_tag } }

  depends_on = [kaas_cni_release.cert_manager]
}

# Cluster API's OpenStack provider resolves images through ORC.
resource "kaas_cni_release" "orc" {
  name             = "orc"
  namespace        = "orc-system"
  create_namespace = true
  manifests        = [var.orc_manifest]

  depends_on = [kaas_cni_release.kamaji]
}
