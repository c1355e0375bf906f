# Archives and wheels for each system. A tag puts them in a draft release. See docs/testing.md.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest runners, so that the binary needs no newer C library than theirs.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04, binary: nybble }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-22.04-arm, binary: nybble }
          - { target: aarch64-apple-darwin, runner: macos-15, binary: nybble }
          - { target: x86_64-apple-darwin, runner: macos-15-intel, binary: nybble }
          - { target: x86_64-pc-windows-msvc, runner: windows-2022, binary: nybble.exe }
    env:
      # So that Windows needs no Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
      NYBBLE_TEST_BINARY: target/release/${{ matrix.binary }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: cargo test --locked -p nybble-platform -p nybble-codecs --lib --test promises
      - run: cargo build --locked --release -p nybble-loader
      - run: pip install pytest && pytest tests/systems
      - run: python .github/archive.py "$NYBBLE_TEST_BINARY" ${{ matrix.target }} dist
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist --target-dir target-of-wheel
          manylinux: "2_28"
          rust-toolchain: 1.95.0
      - name: Try the wheel
        run: |
          pip install dist/*.whl
          python -c "import nybble; assert len(nybble.read('fixtures/night/inbox/SALES.*', 'fixtures/night/copybooks/sale.cpy').to_arrow()) == 510"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: docker build -t nybble .
      - run: docker run --rm --user "$(id -u):$(id -g)" -v "$PWD/fixtures/night:/data" nybble run night.toml

  publish:
    if: github.ref_type == 'tag'
    needs: [build, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: cd dist && sha256sum -- * > ../SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --notes "See CHANGELOG.md." dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
