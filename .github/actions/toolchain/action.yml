name: Toolchain
description: Installs what the Makefile cannot install itself. Check the repository out first.

runs:
  using: composite
  steps:
    - name: Install the oldest supported Rust
      shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt \
          --target aarch64-unknown-linux-gnu
        rustup default "$version"
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
