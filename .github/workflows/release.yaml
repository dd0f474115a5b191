name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

# Naming bash turns on pipefail, which the default shell leaves off.
defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USERNAME: ${{ vars.REGISTRY_USERNAME }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - name: Check the tag against the versions
        run: scripts/check-version.sh "$GITHUB_REF_NAME"

      - name: Check the repository's settings
        env:
          HAS_PASSWORD: ${{ secrets.REGISTRY_PASSWORD != '' || '' }}
        run: |
          : "${REGISTRY:?set this repository variable}" "${REGISTRY_USERNAME:?set this repository variable}"
          : "${HAS_PASSWORD:?set the repository secret REGISTRY_PASSWORD}"

  macos:
    needs: check
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - name: Build the CLI
        run: |
          rustup toolchain install 1.95 --profile minimal --no-self-update
          cargo +1.95 build --locked --release
          target/release/raymesh --version

      - uses: actions/upload-artifact@v7
        with:
          name: darwin_arm64
          path: target/release/raymesh
          if-no-files-found: error

  # This job waits for macOS and pushes last, so that a build that fails leaves nothing published.
  publish:
    needs: macos
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      PLATFORMS: linux/amd64,linux/arm64
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      # It gets a builder of its own, because Docker's default one cannot make an image for two platforms.
      - name: Build the Linux binaries
        run: |
          docker buildx create --use --driver docker-container
          docker buildx build --platform "$PLATFORMS" --target cli --output type=local,dest=target/binaries .
          target/binaries/linux_amd64/raymesh --version

      - uses: actions/download-artifact@v8
        with:
          name: darwin_arm64
          path: target/binaries/darwin_arm64

      - name: Package the CLI, the chart and the SBOM
        run: scripts/package-release.sh "$GITHUB_REF_NAME" "$REGISTRY/raymesh" target/binaries target/dist

      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: target/dist
          if-no-files-found: error
          # This lets the job be run again after a push has failed.
          overwrite: true

      - name: Log in to the registry
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$PASSWORD"

      # The builder still has both binaries in its cache, so this compiles nothing.
      - name: Push the image
        run: |
          docker buildx build --platform "$PLATFORMS" --push --tag "$REGISTRY/raymesh:${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .

      # The chart goes under charts/, because it has the same name and tag as the image.
      - name: Push the chart
        run: helm push "target/dist/raymesh-${GITHUB_REF_NAME#v}.tgz" "oci://$REGISTRY/charts"

  # This is a job of its own, so that no build runs with permission to write to the repository.
  release:
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist

      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes \
            --notes "The image is \`$REGISTRY/raymesh:${GITHUB_REF_NAME#v}\`, and the chart is \`oci://$REGISTRY/charts/raymesh\`."
