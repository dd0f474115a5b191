#!/usr/bin/env bash
# Installs the Debian packages that the tests on a node need. conda-forge has no containerd or iptables.
set -euo pipefail

readonly PACKAGES=(busybox-static conntrack containerd containernetworking-plugins iproute2 iptables procps runc wget)

if ! dpkg --status "${PACKAGES[@]}" >/dev/null 2>&1; then
  echo "Installing ${PACKAGES[*]}"
  apt-get update --quiet
  DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends "${PACKAGES[@]}"
fi
