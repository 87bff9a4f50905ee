name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency:
  group: release-${{ github.ref }}
  cancel-in-progress: false

defaults:
  run:
    shell: bash

env:
  TAG: ${{ github.ref_name }}

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    strategy:
      matrix:
        arch: [x86_64, arm64]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Compare the tag with the version
        run: |
          version=$(sed -n '/^\[workspace\.package\]/,/^\[/s/^version = "\(.*\)"/\1/p' Cargo.toml)
          if [ "$TAG" != "v$version" ]; then
            echo "::error file=Cargo.toml::The tag is $TAG, but the workspace version is $version. Make them agree."
            exit 1
          fi
      # No cache, so that nothing another run wrote gets into a release.
      - uses: ./.github/actions/toolchain
      - name: Build
        env:
          ARCH: ${{ matrix.arch }}
        run: make dist ARCH="$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: gco-${{ matrix.arch }}
          path: dist/*.tar.gz
          if-no-files-found: error
          overwrite: true
      # The packages' names do not tell the architecture, so only one build's are published.
      - if: matrix.arch == 'x86_64'
        uses: actions/upload-artifact@v4
        with:
          name: gco-cdk
          path: |
            dist/gco-cdk-*.tgz
            dist/gco_cdk-*.whl
          if-no-files-found: error
          overwrite: true

  # The only job that may write, and it runs none of the dependencies' code.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: gco-*
          merge-multiple: true
      - name: Write the checksums
        run: |
          sha256sum "gco-${TAG#v}-x86_64.tar.gz" "gco-${TAG#v}-arm64.tar.gz" \
            "gco-cdk-${TAG#v}.tgz" "gco_cdk-${TAG#v}-py3-none-any.whl" >SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          draft=$(gh api --paginate "repos/$GH_REPO/releases" --jq '.[] | select(.tag_name == env.TAG) | .draft')
          # A second build has other checksums, and users may have pinned the first.
          if [[ $draft == *false* ]]; then
            echo "::notice::$TAG is published already, and stays as it is."
            exit 0
          fi
          # It is a draft until it has every file.
          [ -n "$draft" ] || gh release create "$TAG" --draft --verify-tag --title "gco ${TAG#v}" --generate-notes
          gh release upload "$TAG" --clobber gco-*.tar.gz gco-cdk-*.tgz gco_cdk-*.whl SHA256SUMS
          gh release edit "$TAG" --draft=false
