name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # As root on Debian, since the tests make Unix accounts, namespaces and containers, and install Debian's packages.
    container:
      image: node:20-bookworm
      options: --init --privileged
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test builds an earlier release.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: bash .ci/run
