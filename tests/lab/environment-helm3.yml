# Helm 3 cannot share a prefix with Helm 4. `make` installs it at target/helm3.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-helm=3.15.1
