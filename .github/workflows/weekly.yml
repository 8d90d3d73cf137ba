# The checks that are too slow for a pull request.
name: Weekly

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  slow:
    name: make ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        target: [simulate, fuzz, faults, fleet-faults]
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - if: matrix.target == 'fuzz'
        run: |
          # cargo-fuzz may need a newer Rust than the provider does.
          rustup toolchain install stable --profile minimal --no-self-update
          cargo +stable install --locked cargo-fuzz
      - run: make "$TARGET"
      - if: failure() && matrix.target == 'fuzz'
        uses: actions/upload-artifact@v4
        with:
          name: failing-inputs
          path: fuzz/artifacts
