terraform {
  required_providers {
    kaas = { source = "terraform.local/kaas/kaas" }
  }
}

# The management cluster.
provider "kaas" {
  config_path    = "~/.kube/config"
  config_context = "management"
}
