name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: scripts/demo
      - run: scripts/test

  # Debian 12, because other versions of the formatters lay the code out differently.
  lint:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 45
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: scripts/lint

  package:
    runs-on: ubuntu-24.04
    container: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        system: ["debian:12", "ubuntu:24.04"]
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: scripts/package
      - id: name
        run: echo "system=${SYSTEM/:/-}" >> "$GITHUB_OUTPUT"
        shell: bash
        env:
          SYSTEM: ${{ matrix.system }}
      - uses: actions/upload-artifact@v4
        with:
          name: remand-${{ steps.name.outputs.system }}
          path: build/packages
          if-no-files-found: error

  long:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' || github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        command:
          - scripts/test gvisor
          - scripts/test faults
          - scripts/test sanitizers
          - scripts/test clean
          - scripts/test systemd
          - scripts/test slurm
          - scripts/fuzz
          - scripts/soak
    steps:
      - uses: actions/checkout@v4
        with:
          # The clean root gets a git bundle, which needs the whole history.
          fetch-depth: 0
          persist-credentials: false
      # The new Debian's programs are at paths that no AppArmor profile of the runner names.
      - if: matrix.command == 'scripts/test clean'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: ${{ matrix.command }}
