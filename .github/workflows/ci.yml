# This workflow passes actionlint, but has never run on GitHub.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # .ci/run installs Debian's packages, as root. Without an init, a killed test process would stay a zombie.
    container:
      image: rust:1.95-bookworm
      options: --init
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: apt-get update -qq && apt-get install -y -qq procps python3-venv
      - run: .ci/run
      - run: scripts/check-features
      - run: scripts/check-platforms

  build:
    if: startsWith(github.ref, 'refs/tags/')
    needs: test
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-14, windows-2022]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - name: Build the command
        run: |
          cargo install --locked --path cli --root command --target-dir target
          command/bin/leasehold check
          mkdir dist
          tar -czf "dist/leasehold-$GITHUB_REF_NAME-$RUNNER_OS-$RUNNER_ARCH.tar.gz" LICENSE-* -C command/bin .
      - name: Build the Python and Node packages
        if: runner.os != 'Windows'
        run: scripts/package
      - uses: actions/upload-artifact@v4
        with:
          name: leasehold-${{ matrix.os }}
          path: dist
          if-no-files-found: error
