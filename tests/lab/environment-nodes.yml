# What real nodes need from conda-forge besides Kubernetes. `make` installs it at target/nodes.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cni-plugins=1.3.0
  - coredns=1.8.4
