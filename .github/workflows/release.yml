# Publishes a tag such as v1.2.3. It needs the secrets GPG_PRIVATE_KEY (an armoured RSA key whose
# public half the registries know) and GPG_PASSPHRASE.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  build:
    name: Build ${{ matrix.triple }}
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, triple: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, triple: aarch64-unknown-linux-musl }
          - { runner: macos-15, triple: x86_64-apple-darwin }
          - { runner: macos-15, triple: aarch64-apple-darwin }
          - { runner: windows-2022, triple: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TRIPLE: ${{ matrix.triple }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version in Cargo.toml
        run: test "$GITHUB_REF_NAME" = "v$(.ci/dist version)"
      - uses: ./.github/actions/rust
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y musl-tools
          echo "CC_${TRIPLE//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: |
          rustup target add "$TRIPLE"
          .ci/dist build target/binaries "$TRIPLE"
      - name: Start it on Alpine
        if: runner.os == 'Linux'
        run: docker run --rm -v "$PWD/target/binaries:/b:ro" alpine:3 sh -c '/b/*/terraform-provider-kaas --version'
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.triple }}
          path: target/binaries
          if-no-files-found: error

  pack:
    name: Pack, install and apply
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
          path: target/binaries
      - run: .ci/dist pack target/binaries target/dist
      - run: |
          make tools
          DIST=target/dist cargo test --locked --test end_to_end dist::
      - name: Install a chart from a root folder that has no C library
        run: >
          DIST=target/dist cargo test --locked --test end_to_end
          --config 'target."cfg(unix)".runner = "sudo -E"' -- --ignored dist::
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist
          if-no-files-found: error

  # The only job that sees the key or may write, and it runs none of the project's code.
  publish:
    name: Sign and publish
    needs: [ci, pack]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - name: Sign the checksums
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_PASSPHRASE: ${{ secrets.GPG_PASSPHRASE }}
        run: |
          gpg --batch --import <<< "$GPG_PRIVATE_KEY"
          gpg --batch --pinentry-mode loopback --passphrase-fd 0 --detach-sign ./*_SHA256SUMS <<< "$GPG_PASSPHRASE"
      # This fails if the release exists: users' lock files hold the checksums of published files.
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          flags=(--verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" ./terraform-provider-kaas_*
