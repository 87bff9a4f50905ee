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

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: tests, run: .ci/run}
          - {name: audit, run: make audit}
          - {name: x86_64, run: make dist ARCH=x86_64}
          - {name: arm64, run: make dist ARCH=arm64}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/toolchain
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.name }}
      - run: ${{ matrix.run }}
      - name: Keep the release
        if: hashFiles('dist/*.tar.gz') != ''
        uses: actions/upload-artifact@v4
        with:
          name: gco-${{ matrix.name }}
          path: dist/*.tar.gz
      - name: Keep the test bed's logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.name }}
          path: .local/runs/**/*.log
          include-hidden-files: true
          if-no-files-found: ignore
