name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  packages:
    runs-on: ubuntu-24.04
    # A binary that is built on Debian 12 needs no newer glibc than RHEL 9's.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Check that the tag is the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo xtask test --only --host --arm64
      - run: cargo xtask package
      - run: cargo xtask package --arm64
      - name: Gather the files, their checksums and this version's changes
        run: |
          mkdir release
          cp dist/bot-filter-* dist/arm64/bot-filter-* packaging/dashboard.json release
          cat dist/SHA256SUMS dist/arm64/SHA256SUMS > release/SHA256SUMS
          (cd release && sha256sum dashboard.json >> SHA256SUMS && sha256sum --check SHA256SUMS)
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / { wanted = $2 == version; next } wanted' CHANGELOG.md > notes.md
          test -s notes.md
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: |
            release
            notes.md

  publish:
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --notes-file notes.md release/*
        env:
          GH_TOKEN: ${{ github.token }}
