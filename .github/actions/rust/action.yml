name: Set up Rust
description: Selects the oldest Rust that Cargo.toml supports, so that a new lint cannot fail a build.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)".*/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt --no-self-update
        rustup default "$version"
        # Saves installing an assembler for aws-lc on Windows.
        echo AWS_LC_SYS_PREBUILT_NASM=1 >> "$GITHUB_ENV"
