# A tag `v*` builds the wheels and the bare binaries, tries each on its own architecture, and drafts a release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the toolchain
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
          pip install maturin==1.16.0 ziglang==0.17.1
      - name: Build the wheel against glibc 2.17
        run: maturin build --release --zig --compatibility manylinux2014 --target ${{ matrix.target }} --out dist
      - name: Install the wheel, and rechunk with its command and its module
        run: |
          python -m venv "$RUNNER_TEMP/try"
          "$RUNNER_TEMP/try/bin/pip" install --no-index dist/*.whl
          export PATH="$RUNNER_TEMP/try/bin:$PATH"
          rechunk --source testdata/weather.zarr --target "$RUNNER_TEMP/series.zarr" --chunks time=-1,latitude=5,longitude=6
          rechunk verify --source testdata/weather.zarr --target "$RUNNER_TEMP/series.zarr"
          python - "$RUNNER_TEMP/module.zarr" <<'EOF'
          import sys, rechunk
          job = rechunk.Job("testdata/weather.zarr", sys.argv[1], chunks={"time": -1, "latitude": 5})
          job.run()
          job.verify()
          EOF
      - name: Pack the binary with its man page and completions
        run: |
          mkdir pack
          cp "$RUNNER_TEMP/try/bin/rechunk" LICENSE README.md pack
          pack/rechunk man >pack/rechunk.1
          for shell in bash zsh fish; do pack/rechunk completions "$shell" >"pack/rechunk.$shell"; done
          tar --create --gzip --file dist/rechunk-${{ matrix.target }}.tar.gz --directory pack .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.whl *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *
