#!/usr/bin/env bash
# Makes the files of a release in the new folder OUTPUT: the CLI's archives, the chart, the SBOM and their checksums.
# It publishes nothing. IMAGE has no tag, and BINARIES has a folder for each platform, such as linux_amd64/raymesh.
#
#   scripts/package-release.sh v0.1.0 REGISTRY/raymesh target/binaries target/dist
set -euo pipefail

if [[ $# -ne 4 ]]; then
  echo "usage: $0 TAG IMAGE BINARIES OUTPUT" >&2
  exit 2
fi
readonly TAG=$1 VERSION=${1#v} IMAGE=$2 BINARIES=$3 OUTPUT=$4
readonly TOOLS=${RAYMESH_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/raymesh}
readonly HELM=helm-3.19.0
readonly SYFT=syft-1.44.0
ROOT=$(dirname "$0")/..
WORK=$(mktemp --directory)
readonly ROOT WORK
trap 'rm -rf "$WORK"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

helm() {
  "$TOOLS/$HELM/bin/helm" "$@"
}

# archive_cli BINARY
archive_cli() {
  local platform
  platform=$(basename "$(dirname "$1")")
  # The mode is set here, because a file loses it on its way between the jobs of a workflow.
  install -m 755 "$1" "$WORK/raymesh"
  install -m 644 "$ROOT/LICENSE" "$WORK/LICENSE"
  tar --create --gzip --owner=0 --group=0 --numeric-owner --directory "$WORK" raymesh LICENSE \
    >"$WORK/dist/raymesh-$VERSION-${platform/_/-}.tar.gz"
}

# This edits a copy of the values, because `helm package` cannot set one. It then renders the package,
# since the edit would silently do nothing if values.yaml were laid out anew.
package_chart() {
  local images
  cp -R "$ROOT/deploy" "$WORK/chart"
  sed --in-place "/^image:/,/^[^ ]/s|^  repository: .*|  repository: $IMAGE|" "$WORK/chart/values.yaml"
  helm package "$WORK/chart" --destination "$WORK/dist" >/dev/null
  images=$(helm template raymesh "$WORK/dist/raymesh-$VERSION.tgz" | sed -n 's/^ *image: //p' | sort --unique)
  [[ $images == "$IMAGE:$VERSION" ]] || fail "the packaged chart runs ${images:-no image}, not $IMAGE:$VERSION"
}

# This reads the lock file, because the binary does not record its crates.
write_sbom() {
  SYFT_CHECK_FOR_APP_UPDATE=false "$TOOLS/$SYFT/bin/syft" scan "file:$ROOT/Cargo.lock" --quiet \
    --source-name raymesh --source-version "$VERSION" --output "spdx-json=$WORK/dist/raymesh-$VERSION.spdx.json"
}

binaries=("$BINARIES"/*/raymesh)
"$ROOT/scripts/check-version.sh" "$TAG"
[[ $IMAGE =~ ^[a-z0-9][a-z0-9.:-]*(/[a-z0-9][a-z0-9._-]*)+$ ]] || fail "$IMAGE is not HOST/PATH in lower case, without a tag"
[[ -f ${binaries[0]} ]] || fail "$BINARIES has no PLATFORM/raymesh"
[[ ! -e $OUTPUT ]] || fail "$OUTPUT exists already"
"$ROOT/scripts/install-tools.sh" "$HELM" "$SYFT"

# OUTPUT appears only once it is complete, so that a run that fails leaves nothing to publish.
mkdir "$WORK/dist"
for binary in "${binaries[@]}"; do
  archive_cli "$binary"
done
package_chart
write_sbom
(cd "$WORK/dist" && sha256sum raymesh-* >SHA256SUMS)
mkdir -p "$(dirname "$OUTPUT")"
mv "$WORK/dist" "$OUTPUT"
cat "$OUTPUT/SHA256SUMS"
