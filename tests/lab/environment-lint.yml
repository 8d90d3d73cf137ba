# What only `make lint` runs. `make` installs it at target/lint.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cargo-deny=0.19.0
