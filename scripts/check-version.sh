#!/usr/bin/env bash
# Fails unless a release's tag names the version of the crate and of the chart, and says which ones differ.
# The chart's appVersion counts too, because it is the tag of the image that the chart installs.
#
#   scripts/check-version.sh v0.1.0
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ $# -ne 1 || ! $1 =~ ^v[0-9]+\.[0-9]+\.[0-9]+$ ]]; then
  echo "usage: $0 vX.Y.Z" >&2
  exit 2
fi
readonly TAG=$1
status=0

# expect WHAT VERSION
expect() {
  if [[ v$2 != "$TAG" ]]; then
    echo "the tag is $TAG, but $1 is ${2:-missing}" >&2
    status=1
  fi
}

# chart_field NAME
chart_field() {
  sed -n "s/^$1: *//p" deploy/Chart.yaml | tr -d "\"'"
}

expect "the version in Cargo.toml" "$(sed -n '/^\[package\]/,/^\[/s/^version = "\(.*\)"/\1/p' Cargo.toml)"
expect "the version in deploy/Chart.yaml" "$(chart_field version)"
expect "the appVersion in deploy/Chart.yaml" "$(chart_field appVersion)"
exit "$status"
