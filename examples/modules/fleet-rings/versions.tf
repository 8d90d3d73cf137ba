terraform {
  required_version = ">= 1.11"

  required_providers {
    kaas = { source = "terraform.local/kaas/kaas" }
  }
}
