# A cluster has one set of providers, so the id is always the same.
terraform import kaas_capi_providers.this cluster-api
