name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUST_VERSION: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      # The test tools come from Debian's mirror.
      image: debian:12
      # `attach` needs ptrace. The tests of a full disk and of `open` make mount and network
      # namespaces. The tests leave orphans on purpose, which --init reaps.
      options: >-
        --init --shm-size 1g
        --cap-add SYS_PTRACE --cap-add SYS_ADMIN
        --security-opt seccomp=unconfined --security-opt apparmor=unconfined
    env:
      ORACLES_DIR: /opt/trace-oracles
      CARGO_HOME: /opt/cargo
    steps:
      - name: Install what the actions and the cached tools need
        run: |
          apt-get update
          apt-get install -y --no-install-recommends \
            bzip2 ca-certificates curl git libc6-dev python3 python3-venv zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ env.RUST_VERSION }}
          components: clippy, rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Cache the test tools
        uses: actions/cache@v4
        with:
          path: |
            ${{ env.ORACLES_DIR }}/*
            !${{ env.ORACLES_DIR }}/ci
          key: tools-${{ hashFiles('integration/tools/*') }}
          restore-keys: tools-
      - name: Cache the builds
        uses: actions/cache@v4
        with:
          path: |
            ${{ env.ORACLES_DIR }}/ci
            ${{ env.CARGO_HOME }}/registry
          # A new lock file starts afresh, which drops the builds of the old dependencies.
          key: builds-${{ env.RUST_VERSION }}-${{ hashFiles('Cargo.lock') }}-${{ github.sha }}
          restore-keys: builds-${{ env.RUST_VERSION }}-${{ hashFiles('Cargo.lock') }}-
      - name: Lint, check each Cargo feature, and run every test
        run: .ci/run

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ env.RUST_VERSION }}
      - run: cargo package --workspace --locked

  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ env.RUST_VERSION }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: packaging/old-glibc maturin build --release
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: target/wheels/*.whl
          if-no-files-found: error
