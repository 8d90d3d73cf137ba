# The programs that the lab runs. `make` installs them at target/tools.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - crane=0.21.6
  - etcd=3.4.16
  - kubernetes-server=1.34.3
  - kubernetes-helm=4.1.3
  - opentofu=1.11.5
  - terraform=1.15.5
  - terraform-provider-helm=3.1.2
  - zip=3.0
