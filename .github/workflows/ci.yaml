name: CI

on:
  push:
    branches: ["**"]
  pull_request:

permissions:
  contents: read

# A new push ends the run of the one before, except on main, whose runs fill the cache for every branch.
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.ref != 'refs/heads/main' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    # The job runs in a container, because .ci/run needs root on Debian and the runner is Ubuntu.
    container:
      image: rust:1.95-bookworm
      # The tests start Kubernetes nodes, which need the host's cgroups, and an init that reaps their processes.
      options: --privileged --cgroupns=host --init
      volumes:
        # The nodes keep their images here, on a volume, because overlayfs cannot write to the container's own overlay.
        - /tmp
        # The kernel's modules are shared so that modprobe finds them.
        - /lib/modules:/lib/modules:ro
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none

      # Only an exact key is restored, because a tool keeps its folder's name when the way to install it changes.
      - uses: actions/cache@v5
        with:
          path: ~/.cache/raymesh
          key: tools-bookworm-${{ runner.arch }}-${{ hashFiles('Makefile', 'scripts/install-tools.sh') }}

      - name: Add the linters that the image lacks
        run: rustup component add clippy rustfmt

      - name: Let iptables see the traffic on the nodes' bridges
        run: |
          apt-get update --quiet
          apt-get install --quiet --yes --no-install-recommends kmod
          modprobe br_netfilter

      - run: .ci/run
