# Builds the native library on each platform, and one signed bundle for Maven Central that holds them all.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  OPT_OUT_TRACKING: "true"
  RUST_FLAVOR: cpu

defaults:
  run:
    shell: bash

jobs:
  library:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04 }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm }
          - { platform: mac-aarch64, runner: macos-15 }
          - { platform: windows-x86_64, runner: windows-2022 }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: "17" }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install the linker for glibc 2.17
        if: runner.os == 'Linux'
        run: make .tools/zig/bin/cargo-zigbuild
      - name: Build it, and check every operation against the references
        run: ./gradlew :corten-engine:test --tests '*OperationTableTest'
      - name: Link it for musl too
        if: runner.os == 'Linux'
        env:
          PLATFORM: ${{ matrix.platform }}
        run: gradle/cross-build "${PLATFORM/linux/linux-musl}" && cp -r target/platforms/natives/* target/natives
      - uses: actions/upload-artifact@v4
        with:
          name: natives-${{ matrix.platform }}
          path: target/natives
          if-no-files-found: error

  bundle:
    needs: library
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: "17" }
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: actions/download-artifact@v5
        with: { pattern: natives-*, merge-multiple: true, path: target/gathered }
      - name: Build, sign and check the bundle
        env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          SIGNING_PASSWORD: ${{ secrets.SIGNING_PASSWORD }}
        run: >
          make bundle PLATFORMS="linux-x86_64 linux-aarch64 linux-musl-x86_64 linux-musl-aarch64 mac-aarch64 windows-x86_64"
          ARGS="-Pnatives=target/gathered -PprojectUrl=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-artifact@v4
        with:
          name: corten-bundle
          path: target/corten-bundle.zip
