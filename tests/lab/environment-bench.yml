# What only `make bench` runs. `make` installs it at target/bench.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - terraform-provider-kubernetes=3.1.0
  - time
