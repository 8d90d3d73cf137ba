output "chart_versions" {
  description = "The installed version of each chart, known once all the add-ons run."
  value = {
    local_path       = kaas_cni_release.local_path.chart_version
    cloud_controller = kaas_cni_release.cloud_controller.chart_version
    cert_manager     = kaas_cni_release.cert_manager.chart_version
    kamaji           = kaas_cni_release.kamaji.chart_version
  }
  depends_on = [kaas_cni_release.orc]
}
